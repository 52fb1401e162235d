"""Cached audio profiles and verification results, by content."""

import json
import threading
import time
from dataclasses import asdict

from earmark.library.storage.database import Database
from earmark.similarity.verification.audio_format import AudioFormat
from earmark.similarity.verification.profile import AudioProfile
from earmark.similarity.verification.verifier import VERIFIER_VERSION, Verification

_FLUSH_INTERVAL_SECONDS = 2.0
# A content may have been purged since it was read.
_INSERT_PROFILE = (
    "INSERT OR REPLACE INTO audio_profiles (content_id, version, profile)"
    " SELECT id, ?2, ?3 FROM contents WHERE id = ?1"
)
_INSERT_VERIFICATION = (
    "INSERT OR REPLACE INTO verifications (a_content_id, b_content_id, version, relation,"
    " differences) SELECT a.id, b.id, ?3, ?4, ?5 FROM contents AS a, contents AS b"
    " WHERE a.id = ?1 AND b.id = ?2"
)


class VerificationStore:
    """Reads and writes the cache. Writes are batched, so end with `flush`. It is thread-safe."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._pending: list[tuple[str, tuple[object, ...]]] = []
        self._flush_time = time.monotonic()

    def load_profile(self, content_id: int) -> AudioProfile | None:
        """Return the stored profile of a content."""
        sql = "SELECT profile FROM audio_profiles WHERE content_id = ? AND version = ?"
        if (text := self._database.fetch_value(sql, content_id, VERIFIER_VERSION)) is None:
            return None
        fields = json.loads(text)
        return AudioProfile(**fields | {"format": AudioFormat(**fields["format"])})

    def save_profile(self, content_id: int, profile: AudioProfile) -> None:
        """Store the profile of a content."""
        self._write(_INSERT_PROFILE, content_id, VERIFIER_VERSION, json.dumps(asdict(profile)))

    def load_verification(self, a_id: int, b_id: int) -> Verification | None:
        """Return the stored relation of content `b_id` to content `a_id`."""
        rows = self._database.execute(
            "SELECT relation, differences FROM verifications"
            " WHERE a_content_id = ? AND b_content_id = ? AND version = ?",
            *(a_id, b_id, VERIFIER_VERSION),
        )
        return Verification(rows[0][0], tuple(json.loads(rows[0][1]))) if rows else None

    def save_verification(self, a_id: int, b_id: int, verification: Verification) -> None:
        """Store the relation of content `b_id` to content `a_id`."""
        relation, differences = verification.relation, json.dumps(verification.differences)
        self._write(_INSERT_VERIFICATION, a_id, b_id, VERIFIER_VERSION, relation, differences)

    def flush(self) -> None:
        """Commit the pending writes, or discard them if the library is read-only."""
        with self._lock:
            pending, self._pending, self._flush_time = self._pending, [], time.monotonic()
        if pending and not self._database.is_read_only:
            with self._database.write_transaction(invalidate_caches=False):
                for sql, parameters in pending:
                    self._database.execute(sql, *parameters)

    def _write(self, sql: str, *parameters: object) -> None:
        with self._lock:
            self._pending.append((sql, parameters))
        if time.monotonic() - self._flush_time > _FLUSH_INTERVAL_SECONDS:
            self.flush()
