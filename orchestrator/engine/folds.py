"""A job's fold, in the process that runs it."""

import copy
import pickle
import socket
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from lmvcat.contract.whole_fold import WholeFold
from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import FoldLayout
from lmvcat.errors import LmvcatError
from lmvcat.methods.command.process import SharedFolder
from lmvcat.training.scaled import keep_scaled
from orchestrator.engine.jobs import Job
from orchestrator.records.digests import digest
from orchestrator.study.sources import FoldMaker


def packed(layout: FoldLayout) -> bytes:
    """Pack a fold for its job, so that workers never run the user's function that drew it."""
    return zlib.compress(pickle.dumps(layout), 1)


class FoldCache:
    """Keeps the last fold's training and validation rows, also as scaled on their device."""

    def __init__(self, makers: Mapping[str, FoldMaker]) -> None:
        self.makers = makers
        self._shared: SharedFolder | None = None
        self._held: dict[tuple[str, str], tuple[FoldLayout, Dataset, Dataset]] = {}

    def get(self, job: Job) -> tuple[FoldLayout, Dataset, Dataset]:
        wanted, maker = (job.dataset, job.fold_digest), self.makers[job.dataset]
        if wanted not in self._held:
            self._held.clear()
            keep_scaled()
            layout = self.layout(job)
            rows = (layout.train_rows, layout.validation_rows)
            train, validation = (layout.take(maker.data, part) for part in rows)
            self._held[wanted] = layout, train, validation
        layout, train, validation = self._held[wanted]
        keep_scaled(*((train, validation) if job.needs_torch else ()))
        return layout, read_only(train), read_only(validation)

    def layout(self, job: Job) -> FoldLayout:
        if held := self._held.get((job.dataset, job.fold_digest)):
            return held[0]
        if job.layout:
            layout = pickle.loads(zlib.decompress(job.layout))
        else:
            layout = self.makers[job.dataset].layout(job.record.condition, job.record.fold)
        if layout.digest() != job.fold_digest:
            raise LmvcatError(
                f"{socket.gethostname()} draws other folds than the driver. Install the same "
                "NumPy and SciPy on both."
            )
        return layout

    def close(self) -> None:
        """Let go of the scaled rows and the shared files, as a process does when it ends."""
        keep_scaled()
        if self._shared:
            self._shared.close()

    def whole(self, job: Job, layout: FoldLayout) -> WholeFold:
        data = self.makers[job.dataset].data
        files = partial(self._files, job, data, layout)
        return WholeFold(len(data), data.n_labels, layout.validation_rows, files)

    @contextmanager
    def _files(self, job: Job, data: Dataset, layout: FoldLayout) -> Iterator[tuple[Path, Path]]:
        from lmvcat.data.script_files import DATA_FILE, FOLDS_FILE, write_script_files

        self._shared = self._shared or SharedFolder(job.run)
        condition, tested = job.record.condition, job.record.stage == "final"

        def write(folder: Path) -> None:
            write_script_files(folder, data, layout, condition, tested=tested)

        with self._shared.entry(digest([job.dataset, job.fold_digest, tested]), write) as folder:
            yield folder / DATA_FILE, folder / FOLDS_FILE


def read_only(data: Dataset) -> Dataset:
    """Return a new Dataset on the same arrays, through which a trial cannot alter the fold."""
    for array in (*data.views, data.view_mask, data.labels, data.label_mask):
        if array is not None:
            array.flags.writeable = False
    front = copy.copy(data)
    front.views = list(data.views)
    return front
