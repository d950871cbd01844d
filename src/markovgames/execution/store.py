"""Named arrays in an SQLite file, whose commits are atomic, for one run at a time."""

import hashlib
import io
import json
import secrets
import sqlite3
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from markovgames.errors import GameError

FORMAT_VERSION = 2
"""The layout of the records. A checkpoint with another is refused."""

COMMIT_SECONDS = 5.0
"""How often records go to disk. It is a judgement between work lost in a crash and time spent."""

LOCK_SECONDS = 1.0
"""How long to wait for another run to let go, as the workers of a killed one soon do."""

PAID_RECORDS = "job", "calls", "row"
"""The folders of records that took calls to make."""

_CHECKSUM_BYTES = 32
"""Each record starts with the SHA-256 of the rest."""


class Store:
    """A folder that is bound to the identity of one run, and locked while it is open."""

    def __init__(self, folder: str | PathLike[str], identity: dict[str, Any]) -> None:
        self.path = Path(folder) / "checkpoint.sqlite"
        self._pending: dict[str, bytes] = {}
        self._committed = time.monotonic()
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self.path, timeout=LOCK_SECONDS)
        try:
            self._lock()
            self.identity = self._bind(json.loads(json.dumps(identity)))
        except BaseException:
            self._database.close()
            raise

    def _lock(self) -> None:
        """Take SQLite's own lock, which the system releases if this process is killed."""
        with self._explained(), self._database:
            self._database.execute("BEGIN EXCLUSIVE")
            # Only now, or two runs could each keep a reader's lock and both be refused.
            self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
            if self._database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("its pages do not fit together")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, data BLOB)"
            )

    def _bind(self, wanted: dict[str, Any]) -> dict[str, Any]:
        """The saved identity, which must be the wanted one. A seed of None stands for any."""
        saved = self.get_json("identity")
        if saved is None or (saved["format"] == FORMAT_VERSION and not self._holds_paid_work()):
            with self._explained(), self._database:
                self._database.execute("DELETE FROM records")
            seed = secrets.randbits(63) if wanted["seed"] is None else wanted["seed"]
            saved = wanted | {"format": FORMAT_VERSION, "seed": seed}
            self.put_json("identity", saved)
            self.commit()
        if saved["format"] != FORMAT_VERSION:
            raise self.refusal(
                f"another release of markovgames: it has format {saved['format']}, and this "
                f"release reads {FORMAT_VERSION}. That release can finish the run"
            )
        for name, value in wanted.items():
            takes_any = name == "seed" and value is None
            if value != saved.get(name) and not takes_any:
                raise self.refusal(f"another {name}: {saved.get(name)}, not {value}")
        return saved

    def _holds_paid_work(self) -> bool:
        """Whether this run, or a comparison's runs, paid for calls. If not, any run may move in."""
        has_parts = any(self.path.parent.glob(f"running/**/{self.path.name}"))
        return has_parts or any(map(self.names, PAID_RECORDS))

    def refusal(self, reason: str) -> GameError:
        """The error for a checkpoint that belongs to another run. Unsaved records are dropped."""
        self._pending.clear()
        return GameError(
            f"The checkpoint in {self.path.parent} is from {reason}. "
            "It is unchanged: use another folder."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a fault of the disk or of the file into a `GameError` that gives the remedy."""
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            self._pending.clear()
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise GameError(
                    f"The checkpoint in {self.path.parent} is in use by another run. "
                    "Wait for that to end, or use another folder."
                ) from None
            raise GameError(
                f"Cannot use the checkpoint {self.path}: {error}. What it held is unchanged; "
                "free some space or fix the folder, and run again."
            ) from error
        except (
            sqlite3.DatabaseError,
            zipfile.BadZipFile,
            ValueError,
            EOFError,
            TypeError,
            NotImplementedError,
        ) as error:
            self._pending.clear()
            raise GameError(
                f"The checkpoint {self.path} is damaged ({error}). It is unchanged: "
                "restore a copy, or use another folder."
            ) from error

    def get(self, name: str) -> dict[str, np.ndarray] | None:
        """The arrays of a committed record, or None if there is no such record."""
        with self._explained():
            row = self._database.execute(
                "SELECT data FROM records WHERE name = ?", (name,)
            ).fetchone()
            if row is None:
                return None
            checksum = row[0][:_CHECKSUM_BYTES]
            content = row[0][_CHECKSUM_BYTES:]
            if hashlib.sha256(content).digest() != checksum:
                raise ValueError(f"the record {name} fails its checksum")
            return dict(np.load(io.BytesIO(content), allow_pickle=False))

    def get_json(self, name: str) -> Any:
        saved = self.get(name)
        return None if saved is None else json.loads(str(saved["json"]))

    def put_json(self, name: str, content: Any) -> None:
        self.put(name, {"json": np.array(json.dumps(content))})

    def names(self, folder: str) -> list[str]:
        """The committed records whose names begin with `folder` and a slash."""
        with self._explained():
            query = "SELECT name FROM records WHERE name > ? AND name < ? ORDER BY name"
            # The character that follows the slash is "0".
            return [name for (name,) in self._database.execute(query, (f"{folder}/", f"{folder}0"))]

    def put(self, name: str, arrays: dict[str, Any]) -> None:
        """Set a record. It reaches the file with the next commit."""
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        self._pending[name] = hashlib.sha256(buffer.getvalue()).digest() + buffer.getvalue()
        if time.monotonic() - self._committed > COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        if self._pending:
            with self._explained(), self._database:
                self._database.executemany(
                    "REPLACE INTO records VALUES (?, ?)", self._pending.items()
                )
            self._pending.clear()
        self._committed = time.monotonic()

    def close(self) -> None:
        try:
            self.commit()
        finally:
            self._database.close()
