"""The methods, in words, from a run's settings."""

from collections.abc import Iterator

from raygleason.config.schema import Config, GraphSettings, ModelSettings
from raygleason.evaluation.tables import repeats_sentence, threshold_sentence
from raygleason.messages.console import counted
from raygleason.reporting.contents import RunContents


def methods(run: RunContents) -> list[str]:
    """A paragraph each for the features, the model, its evaluation and the software."""
    paragraphs = [_features(run)]
    if run.predictions is not None:
        paragraphs += [_model(run), _evaluation(run)]
    paragraphs.append(_software(run))
    return [text for sentences in paragraphs if (text := " ".join(filter(None, sentences)))]


def _features(run: RunContents) -> Iterator[str]:
    config, encoder, width = run.config, run.info.get("encoder"), run.info.get("width")
    source = (f" of width {width:,}" if width else "") + (f" from the encoder {encoder}" if encoder else "")
    if not run.info.get("embedded"):
        yield f"Patch features{source} were imported from files."
        if not run.is_prediction and config.max_bag_patches:
            yield f"At most {config.max_bag_patches:,} of a slide's patches were used."
    elif run.is_prediction and run.info.get("embeddings_in"):
        yield f"Patch features{source} were taken from an earlier run's embeddings."
    else:
        yield from _patches(config)
        yield f"Each patch was given features{source}."
        if config.finetune.epochs:
            yield (
                f"The encoder was first tuned for {counted(config.finetune.epochs, 'epoch')} on slides of one pure "
                "Gleason pattern, whose patients are never scored."
            )
        elif "-tuned-" in (encoder or ""):
            yield "The encoder was tuned when the model was trained."
        else:
            yield "The encoder was not tuned."
    if weights := run.info.get("weights"):
        yield f"Its pretrained weights were from {weights}."


def _software(run: RunContents) -> Iterator[str]:
    version = run.info.get("version", "0.1.0")  # which did not record itself
    yield f"The work was done with raygleason {version}."
    if run.info.get("model_version", version) != version:
        yield f"The model was trained with {run.info['model_version']}."
    yield (
        "It builds on N. Jiang et al., Weakly Supervised Gleason Grading of Prostate Cancer Slides using Graph Neural "
        "Network, ICPRAM 2021, doi:10.5220/0010264804260434."
    )


def _patches(config: Config) -> Iterator[str]:
    tiling, selection = config.tiling, config.selection
    ink = "pen" if selection.top_fraction == 1 else "ink"
    yield (
        f"Slides were cut into patches of {tiling.size} × {tiling.size} pixels at {tiling.mpp:g} µm per pixel, keeping "
        f"those at least {tiling.min_tissue * 100:g}% tissue and free of {ink}."
    )
    cap = selection.max_patches
    drawn = f"Up to {cap:,} a slide were drawn at random" if cap else "All were taken"
    if selection.top_fraction == 1:
        yield f"{drawn}."
    else:
        floor = f" (or the top {selection.min_patches:,}, if that is more)" if selection.min_patches > 1 else ""
        yield f"{drawn} from the top {selection.top_fraction * 100:g}% by blue ratio{floor}."
        if not selection.exhaustive:
            shrunk = f", shrunk {selection.score_shrink} times" if selection.score_shrink > 1 else ""
            yield f"That ranking was estimated on a random sample of patches{shrunk}."
    if config.robustness.fill_glass:
        yield "Glass in a patch was covered with copies of its own tissue, and each patch was weighted by its tissue."
    if smoothing := config.robustness.smoothing:
        yield f"Patches were blurred by a Gaussian with a deviation of {smoothing:g} pixels."
    yield "Colour was normalised by Reinhard's method." if config.colour.normalise else "Colour was left as scanned."


def _model(run: RunContents) -> Iterator[str]:
    graph, model = run.config.with_edges(run.info.get("edges") == "spatial").graph, run.config.model
    yield run.task.definition
    if run.info.get("unit", run.unit) == "patient":
        yield "Labels were the patients', so training took all of a patient's slides as one bag of patches."
    if run.metrics.get("trained_on_views") or run.info.get("trained_on_views"):
        yield (
            "A sample of the training patches was embedded again with random changes of stain, white balance, focus, "
            "noise, compression, rotation, position and scale. The directions in which those changes moved the "
            "features were shrunk."
        )
    if model.kind == "pooled":
        yield f"A {run.config.pooled.estimator} regression scored each feature's mean, deviation and maximum."
        yield from _ensemble(run)
        return
    steps = ["standardised"] * graph.standardise
    if 0 < graph.components < run.info.get("width", graph.components + 1):
        steps.append(f"reduced to {counted(graph.components, 'principal component')}")
    if steps:
        yield f"Features were {' and '.join(steps)}, by a fit on training patches alone."
    if model.kind == "patterns":
        yield from _patterns(run, has_neighbours=graph.edges == "spatial")
        return
    if model.kind == "attention":
        yield "A gated attention network (Ilse et al. 2018) weighted the patches and scored their mean."
    else:
        yield f"Each slide became a graph of its patches, {_edges(graph)}."
        yield from _network(model)
    yield from _ensemble(run)


def _patterns(run: RunContents, has_neighbours: bool) -> Iterator[str]:
    config = run.config
    seen = "each patch and the patches around it" if has_neighbours else "each patch alone"
    yield f"From {seen}, a network gave the probability of tumour, and of Gleason patterns 3, 4 and 5 given tumour."
    yield (
        "The tumour's share of the tissue is the mean of the first. Each pattern's share of the tumour is its mean "
        "probability, weighted by that of tumour. The probability of cancer comes from the tumour map alone, and the "
        "Gleason score from the patterns' shares alone."
    )
    if run.is_prediction:
        yield f"The map is the mean over the saved model's {counted(run.info['model_folds'], 'fold model')}."
    else:
        grades = "slides of every grade" if config.train.all_grades else "slides of the task's classes alone"
        yield f"Each fold's {counted(config.train.members, 'network')} learned from the labels of {grades}."
        yield "Probabilities were calibrated on training slides held out in inner splits."


def _edges(graph: GraphSettings) -> str:
    distance = f"{graph.metric.capitalize()} distance"
    return {
        "threshold": f"joined where their features' {distance} is under {graph.threshold:g} times the slide's mean",
        "knn": f"each joined to its {graph.neighbours} nearest by the {distance} of their features",
        "spatial": f"each joined to its {graph.neighbours} nearest on the slide",
        "none": "with no edges",
    }[graph.edges]


def _network(model: ModelSettings) -> Iterator[str]:
    pooling = f"DiffPool to at most {max(model.max_clusters, 2):,} clusters, one more layer and a mean"
    yield (
        f"A network of {counted(model.layers, 'graph convolution layer')} of width {model.width}, followed by "
        f"{pooling if model.diffpool else 'a mean over patches'}, scored the graph."
    )
    if model.diffpool and model.balance_clusters:
        yield "A loss term kept all the clusters in use."
    if model.skip_weight:
        yield f"A ridge regression on the slide's pooled features gave {model.skip_weight * 100:g}% of the final score."


def _ensemble(run: RunContents) -> Iterator[str]:
    train, task = run.config.train, run.task
    if run.is_prediction:
        folds = run.info.get("model_folds")
        yield f"Probabilities are the mean over the saved model's {f'{folds} ' if folds else ''}calibrated fold models."
        return
    if run.config.model.kind == "graph":
        networks = "one network" if train.members == 1 else f"an ensemble of {train.members} networks"
        kept = "the last epoch" if train.stopping == "last" else "the epoch of lowest loss on an inner split"
        yield (
            f"Each fold trained {networks} for {counted(train.epochs, 'epoch')} (AdamW, learning rate "
            f"{train.learning_rate:g}, batches of {train.batch_size}), and kept {kept}."
        )
    else:
        yield f"Each fold's model is the mean of {counted(train.members, 'member')}, each without one inner fold."
    if task.column:
        yield f"Training used the column {task.column} alone, and no grade."
    else:
        taught = "slides of every grade" if train.all_grades else "slides of the task's classes alone"
        yield f"Training used {taught}."
    scaling = "Platt scaling" if task.is_binary else "a proportional-odds model"
    scaling = scaling if task.is_ordered else "Platt scaling of each class against the rest"
    yield f"Scores were calibrated by {scaling}, on training slides held out in inner splits."


def _evaluation(run: RunContents) -> Iterator[str]:
    if not (metrics := run.metrics):
        return
    unit = "patient" if metrics["n_patients"] else "slide"
    if metrics.get("fold_source") == "split":
        cv, tested = run.config.cv, "the label table's test rows"
        if cv.test_share:
            tested = f"{cv.test_share * 100:g}% of each class's {unit}s, drawn with seed {run.config.folds_seed}"
        elif cv.test_sites:
            tested = f"the slides of {', '.join(cv.test_sites)}"
        yield f"Metrics are of {tested}, graded by one model that was fitted on the others."
    elif metrics.get("fold_source") == "fold":
        yield f"Metrics are of the out-of-fold predictions over the label table's own {len(metrics['folds'])} folds."
    elif run.is_cross_validation:
        split = "by site" if metrics["grouping"] == "site" else f"by {unit} and stratified by class"
        yield (
            f"Metrics pool the out-of-fold predictions of a {len(metrics['folds'])}-fold cross-validation, "
            f"split {split} (seed {run.config.folds_seed})."
        )
    else:
        yield "Metrics count the labelled slides, less any recognised from training and their patients' other slides."
    if run.unit == "patient":
        yield "Each patient counts once."
    if "repeats" in metrics:
        yield f"{repeats_sentence(metrics)} Figures and slides' grades are of the first."
    yield threshold_sentence(metrics)
    kind = "Bayesian bootstrap" if "auc_within_folds" in metrics else "bootstrap"  # format 1 has no such key
    yield f"The 95% intervals are percentiles of {run.config.cv.bootstrap:,} {kind} resamples of {unit}s."
    if kind != "bootstrap":
        yield f"Each bound allows for one more {unit}, graded wrongly or rightly."
    if metrics["baselines"]:
        yield "The baselines share the folds, and each lead is paired over the same resamples."
    if metrics.get("stability"):
        yield (
            "Stability was estimated on a simulated second scanner, whose changes of hue, tone, resolution and "
            "compression training did not use. Some patches were embedded again with those changes. The shifts in "
            "their features were added at random to each held-out slide's patches, and the slide was graded again."
        )
    if not run.task.is_ordered:
        yield "The predicted class is the likeliest. Kappa is unweighted."
        yield "AUC is the mean of each class's against the rest."
    elif not run.task.is_binary:
        given = ", given cancer, unless benign is likelier than cancer" * run.has_patterns
        yield f"The predicted group is the median of the probabilities{given}. Kappa has quadratic weights."
        yield "AUC is the mean of each group's against the rest."
    yield "F1 is the mean over the classes that the labels have."
    if metrics["by_patient"]:
        pooled = "those of his worst slide" if "edges" in run.info else "the mean of his slides'"  # as in format 1
        if run.task.patient_columns[0] in run.scored:
            pooled = "those of all his slides as one bag"
        yield f"A patient's probabilities are {pooled}, and his label is the highest of his slides'."
