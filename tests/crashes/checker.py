"""Holds the tools' record and the answerers' receipts against the ledger at the end."""

from collections import defaultdict
from dataclasses import dataclass

from world import Effect, Json


@dataclass(frozen=True)
class Receipt:
    """An answer that Callsign acknowledged."""

    call: str
    decision: str
    result: str | None = None

    def is_kept(self, call: Json) -> bool:
        if not any(answer["decision"] == self.decision for answer in call.get("answers", [])):
            return False
        return self.result is None or self.result in str(call["output"])


def faults(
    effects: list[Effect], receipts: list[Receipt], runs: list[Json], calls: list[Json]
) -> dict[str, list[str]]:
    """What went wrong, by kind. Every list must be empty."""
    records: dict[str, Json] = defaultdict(dict, {call["id"]: call for call in calls})
    by_label = defaultdict(list)
    for effect in effects:
        by_label[effect.label].append(effect)

    def is_approved(effect: Effect) -> bool:
        verdict = records[effect.call["id"]].get("verdict") or {}
        return effect.approval_was_sent and verdict.get("decision") == "approved"

    def is_repeat(same: list[Effect]) -> bool:
        # An idempotent tool may be sent a call again, under the same id.
        return len({effect.call["id"] for effect in same} if same[0].tool == "upsert" else same) > 1

    def is_recorded(effect: Effect) -> bool:
        return records[effect.call["id"]].get("state") in ("completed", "unknown")

    return {
        "effects without approval": [
            e.label for e in effects if e.tool in ("guarded", "job") and not is_approved(e)
        ],
        "repeated effects": [label for label, same in by_label.items() if is_repeat(same)],
        "effects not on record": [effect.label for effect in effects if not is_recorded(effect)],
        "acknowledged answers lost": [str(r) for r in receipts if not r.is_kept(records[r.call])],
        "runs stuck": [
            f"{run['run_id']} is {run['state']}: {run['error']}"
            for run in runs
            if run["state"] != "completed"
        ],
    }
