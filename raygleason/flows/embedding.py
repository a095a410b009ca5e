"""Slides to embeddings, doing only what is missing."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from raygleason.cluster.session import Session, Stage
from raygleason.cluster.sizing import Node, embedding_pools
from raygleason.config import Config
from raygleason.console import progress, say
from raygleason.encoders.weights import Weights
from raygleason.errors import SlideError
from raygleason.features.embeddings import read_facts
from raygleason.features.recipe import Provenance, Recipe, Tutors
from raygleason.flows.inspecting import Slides
from raygleason.isolation import isolated_map
from raygleason.listing import RUN_MARKER
from raygleason.runs.folder import RunFolder, file_name
from raygleason.runs.roster import SAVED, Entry
from raygleason.stages.encoding import SlideEncoder
from raygleason.stages.reading import CRASHED, Parcel, SlideReader, SlideTask
from raygleason.stages.worker import Worker
from raygleason.storage import digest

# Raise this when a change to the code changes which patches are chosen or what they embed to.
EMBEDDING_VERSION = 1


def slide_task(slides: Slides, entry: Entry, config: Config, *settings: object) -> SlideTask:
    """The task's name is a key on the file and on the settings, so stale output is never mistaken for its own."""
    file = slides.files[entry.slide_id]
    # A remote file that must be copied to be opened has no known scale yet.
    scale = entry.mpp if entry.format else (entry.table_mpp, config.slides.mpp)
    key = digest(EMBEDDING_VERSION, entry.slide_id, entry.fingerprints[0], file.size, file.modified, (scale, *settings))
    return SlideTask(file, file_name(entry.slide_id, key), entry.table_mpp, entry.fingerprints[0])


def embed_slides(
    slides: Slides, folder: RunFolder, config: Config, weights: Weights, tutors: Tutors, session: Session
) -> None:
    roster, recipe = slides.roster, Recipe.of(config, weights.id)
    tasks = {e.slide_id: slide_task(slides, e, config, config.seed, recipe.content) for e in roster.usable}
    earlier = (folder / "slides.parquet").read() if (folder / "slides.parquet").exists() else None
    done = _finished(folder, tasks)
    folder.set_provenance(Provenance(config=config, recipe=recipe, tutors=tutors))
    for slide_id, facts in done.items():
        _record(roster.entries[slide_id], Parcel(tasks.pop(slide_id), facts=facts))
    if done:
        say(f"Already embedded: {len(done):,} slides.")
    if tasks:
        with folder.timed("embed"), progress("Embedding slides", len(tasks)) as show:
            for count, parcel in enumerate(_embed(tasks, folder, config, weights, session), 1):
                _record(roster.entries[parcel.task.file.slide_id], parcel)
                show(count)
    if done.keys() != {entry.slide_id for entry in roster.usable}:
        folder.retire_results()
    if earlier and (folder / "predictions.parquet").exists():
        # The results still stand, and their table also has the grades and the explanations.
        (folder / "slides.parquet").write(earlier)
    else:
        folder.write_table("slides", roster.table())


def largest_first(tasks: dict[str, SlideTask], folder: RunFolder, session: Session) -> dict[str, SlideTask]:
    """A large slide that started last would leave the cluster idle."""
    (folder / "work/tries").remove()
    ordered = dict(sorted(tasks.items(), key=lambda item: -item[1].file.size))
    session.require_visible([folder / RUN_MARKER, next(iter(ordered.values())).file.location])
    return ordered


def _embed(
    tasks: dict[str, SlideTask], folder: RunFolder, config: Config, weights: Weights, session: Session
) -> Iterator[Parcel]:
    reader, encoder = partial(SlideReader, folder, config, False), partial(SlideEncoder, folder, weights)
    if len(tasks) == 1 and not session.has_ray:
        # Starting Ray would take longer than the slide. A child reads it while this process loads the encoder.
        (folder / "work/tries").remove()
        [task] = tasks.values()
        worker = Worker(threads=session.local_cpus, has_gpu=config.cluster.gpus != 0)
        loaded = functools.cache(partial(encoder, worker))
        [parcel] = isolated_map(reader(worker), [task], meanwhile=loaded)
        yield loaded()(parcel or Parcel(task, SlideError(CRASHED)))
        return

    def plan(nodes: list[Node], count: int) -> list[Stage]:
        readers, encoders = embedding_pools(nodes, count, config.cluster)
        return [Stage(reader, readers), Stage(encoder, encoders)]

    yield from session.stream(largest_first(tasks, folder, session), plan)


def _finished(folder: RunFolder, tasks: dict[str, SlideTask]) -> dict[str, dict[str, Any]]:
    """Leave only this cohort's files in embeddings/. Others go to a shelf, where a later run can find them."""
    wanted = {folder.embeddings(task.name).name: slide_id for slide_id, task in tasks.items()}
    shelf, current = folder / "work/shelf", folder / "embeddings"
    moves = [(file, shelf) for file in current.files() if file.suffix == ".parquet" and file.name not in wanted]
    if moves:
        say(f"Embeddings of other slides or settings ({len(moves):,}) are kept in {shelf} until they are needed.")
    moves += [(file, current) for file in shelf.files() if file.name in wanted]
    if moves:
        folder.retire_results()
    # Until it is written again, nothing takes this folder for a finished one.
    (folder / "slides.parquet").remove()
    for file, target in moves:
        file.move(target / file.name)
    present = [file for file in current.files() if file.name in wanted]
    with ThreadPoolExecutor(8) as pool:
        found = dict(zip(present, pool.map(read_facts, present), strict=True))
    for file in (file for file, facts in found.items() if not facts):
        file.remove()
    return {wanted[file.name]: facts for file, facts in found.items() if facts}


def _record(entry: Entry, parcel: Parcel) -> None:
    if parcel.error:
        entry.set_aside(parcel.error.status, str(parcel.error))
    else:
        vars(entry).update({key: parcel.facts[key] for key in SAVED if key in parcel.facts}, name=parcel.task.name)
