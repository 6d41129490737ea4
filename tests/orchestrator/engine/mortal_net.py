"""A user's module that notes each epoch, and dies or waits in the epochs that files name."""

import os
import signal
import time
from pathlib import Path

import lmvcat


class Mortal(lmvcat.LMVCAT):
    def losses(self, output, batch):
        folder = Path(os.environ.get("TOY_DIR", Path.home()))
        with (folder / "epochs").open("a") as log:
            log.write(f"{batch.epoch}\n")
        for ending in (signal.SIGKILL, signal.SIGINT):
            if (switch := folder / f"{ending.name}-in-{batch.epoch}").exists():
                switch.unlink()
                os.kill(os.getpid(), ending)
        while (folder / f"wait-in-{batch.epoch}").exists():
            (folder / "waiting").touch()
            time.sleep(0.05)
        return super().losses(output, batch)
