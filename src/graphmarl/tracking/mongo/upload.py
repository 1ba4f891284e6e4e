"""Updating the database's copy of a run from its directory. Every operation is idempotent."""

import contextlib
import hashlib
import os
from datetime import datetime
from typing import Any

from bson import ObjectId
from pymongo.errors import DuplicateKeyError

from graphmarl.tracking.curves import Curve
from graphmarl.tracking.mongo.connection import Database, translate_database_errors
from graphmarl.tracking.run_directory import Run

UID = "meta.graphmarl.uid"
POINTS_PER_DOCUMENT = 250_000  # about 13 MB, of the 16 that a document may have
OUTPUT_TAIL_BYTES = 100_000  # of cout.txt
_SACRED_FORMAT = "MongoObserver-0.7.0"


class RunUploader:
    """Sends only what is new. It must not outlive a resume, which rewrites the end of the log."""

    def __init__(self, database: Database, run: Run) -> None:
        self._database, self._run = database, run
        self._curves: dict[str, Curve] = {}
        self._log_offset = 0
        self._sent_counts: dict[ObjectId, int] = {}  # the points uploaded to each document

    @translate_database_errors()
    def upload_changes(self) -> bool:
        """Upload the changes, and return whether there were any."""
        record = self._run.record  # first, so that the metrics are at least as new as the status
        self._log_offset = self._run.extend_curves(self._curves, self._log_offset)
        uid, version = record["meta"]["graphmarl"]["uid"], [record["status"], record.get("heartbeat"), self._log_offset]
        entry = self._build_run_document(record)
        stored = self._find_or_insert(uid, entry | {"status": "RUNNING", "info": {}})
        if stored.get("mirrored") == version:
            return False
        runs, key = self._database.runs, {"_id": stored["_id"]}
        final_keys = dict.fromkeys(("stop_time", "fail_trace", "mirrored"), "")
        runs.update_one(key, {"$set": {"status": "RUNNING"}, "$unset": final_keys})  # until every point is there
        links = self._send_curves(uid, stored["_id"])
        runs.update_one(key, {"$set": entry | {"info.metrics": links, "mirrored": version}})
        return True

    def _build_run_document(self, record: dict[str, Any]) -> dict[str, Any]:
        names = ("start_time", "heartbeat", "stop_time")
        times = {name: datetime.fromisoformat(record[name]) for name in names if record.get(name)}
        with (self._run.folder / "cout.txt").open("rb") as output:
            output.seek(max(output.seek(0, os.SEEK_END) - OUTPUT_TAIL_BYTES, 0))
            tail = output.read().decode(errors="replace")
        return record | times | {"format": _SACRED_FORMAT, "config": self._run.config, "captured_out": tail}

    def _find_or_insert(self, uid: str, entry: dict[str, Any]) -> dict[str, Any]:
        """A run is looked up by its uid, and numbered as Sacred numbers its runs."""
        runs = self._database.runs
        while not (stored := runs.find_one({UID: uid}, {"mirrored": True})):
            runs.create_index(UID, unique=True, sparse=True)
            self._database.metrics.create_index([("run_id", 1), ("name", 1)])
            highest = runs.find_one({"_id": {"$type": "number"}}, {"_id": True}, sort=[("_id", -1)])
            with contextlib.suppress(DuplicateKeyError):  # another writer took that number
                runs.insert_one(entry | {"_id": int(highest["_id"]) + 1 if highest else 1})
        return stored

    def _send_curves(self, uid: str, run_id: int) -> list[dict[str, str]]:
        metrics, links = self._database.metrics, []
        for metric, curve in self._curves.items():
            for part, start in enumerate(range(0, len(curve["steps"]), POINTS_PER_DOCUMENT), 1):
                name = metric if part == 1 else f"{metric} (part {part})"
                key = ObjectId(hashlib.sha256(f"{uid} {name}".encode()).digest()[:12])
                stop, sent = min(start + POINTS_PER_DOCUMENT, len(curve["steps"])), self._sent_counts.get(key, 0)
                new = {field: {"$each": points} for field, points in _slice_curve(curve, start + sent, stop).items()}
                unchanged_document = {"_id": key, "run_id": run_id, "steps": {"$size": sent}}
                if not (sent and metrics.update_one(unchanged_document, {"$push": new}).matched_count):
                    labels = {"run_id": run_id, "name": name, "metric": metric, "part": part}
                    metrics.replace_one({"_id": key}, labels | _slice_curve(curve, start, stop), upsert=True)
                self._sent_counts[key] = stop - start
                links.append({"name": name, "id": str(key)})
        metrics.delete_many({"run_id": run_id, "metric": {"$exists": True}, "_id": {"$nin": list(self._sent_counts)}})
        return links


def _slice_curve(curve: Curve, start: int, stop: int) -> dict[str, list[Any]]:
    times = list(map(datetime.fromisoformat, curve["timestamps"][start:stop]))
    return {"steps": curve["steps"][start:stop], "values": curve["values"][start:stop], "timestamps": times}
