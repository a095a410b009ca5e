"""Which of the slides given to `predict` are no test of the model, since it was trained on them or their patients."""

from raygleason.cohort.barcodes import parse_barcode
from raygleason.messages.console import some
from raygleason.models.card import ModelCard, patient_fingerprint
from raygleason.runs.folder import RunFolder
from raygleason.runs.manifest import Manifest, SlideRecord
from raygleason.storage.layout import ModelFiles

UNKNOWN = (
    "A model names none of its patients, so another slide of one of them would be scored as new. "
    "Make sure that there is none. Patient ids are compared where both cohorts have them, and --model is the model "
    "folder inside its run."
)


def seen_in_training(manifest: Manifest, card: ModelCard, model: ModelFiles) -> tuple[list[bool], bool]:
    """For each usable slide, whether it was; and whether every slide's patient could be checked."""
    known, records = set(card.fingerprints), manifest.usable
    same_file = {each.slide_id for each in records if known.intersection(each.fingerprints)}
    patients = {each.patient_id for each in records if each.slide_id in same_file}
    # A TCGA barcode names one man in every cohort, and is public.
    barcoded = {each.patient_id for each in records if each.patient_id and parse_barcode(each.patient_id)}
    patients |= {patient for patient in barcoded if patient_fingerprint(patient) in known}
    by_id = _by_the_runs_ids([each for each in records if each.slide_id not in same_file], manifest, model)
    patients = (patients | (by_id or set())) - {None}

    seen = [each.slide_id in same_file or each.patient_id in patients for each in records]
    if names := [each.slide_id for each, is_seen in zip(records, seen, strict=True) if is_seen]:
        manifest.note(
            f"The model was trained on these slides or their patients, so no metric counts them: {some(names)}."
        )
    checked = barcoded if card.format > 1 else set()
    return seen, all(each.patient_id in checked or (each.patient_id and by_id is not None) for each in records)


def _by_the_runs_ids(records: list[SlideRecord], manifest: Manifest, model: ModelFiles) -> set[str] | None:
    """The patients whom the model's own run also had. None if that run is not at hand, or its ids say nothing."""
    run = RunFolder(model.root.parent)
    if run.model != model or not run.has_table("slides"):
        return None
    trained = run.read_table("slides").query("status == 'ok'").dropna(subset="patient_id")
    if trained.empty:
        return None
    trained = trained[~trained["held_out"]] if "held_out" in trained else trained
    sites = trained.fillna({"site": ""}).groupby("patient_id")["site"].agg(set)
    matching = [each for each in records if each.patient_id in sites.index]
    matching = [each for each in matching if not each.site or sites[each.patient_id] & {each.site, ""}]
    # Other files under the training slides' own names come from a cohort that only numbers its cases alike.
    if len(matching) > 1 and {each.slide_id for each in matching} <= set(trained["slide_id"]):
        manifest.note("These slides and patients have the training cohort's ids but other content, and count as new.")
        return None
    if patients := {each.patient_id for each in matching if each.patient_id}:
        manifest.note(
            f"These patient ids are also in the model's run: {some(sorted(patients))}. "
            "If they are other men, give them other ids or another site."
        )
    return patients
