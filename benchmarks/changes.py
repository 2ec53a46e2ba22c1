"""The API's changes, as one round on a signed case that leaves it signed."""

import json
import statistics
import time
from collections import defaultdict
from typing import Any

from served import PASSWORD, Client

ROUNDS = 5
TRIANGLE = [[1000, 1000], [1200, 1000], [1000, 1200]]


def time_changes(client: Client) -> dict[str, float]:
    """The median ms of each."""
    times: dict[str, list[float]] = defaultdict(list)

    def send(route: str, record: int = 1, **body: Any) -> Any:
        method, path = route.split()
        text, kind = json.dumps(body), {"content-type": "application/json"}
        start = time.perf_counter()
        answer = client.send(method, "/api" + path.replace("{id}", str(record)), text, **kind)
        times[f"`{route}`"].append(1000 * (time.perf_counter() - start))
        return json.loads(answer)

    def change(route: str, **body: Any) -> None:
        send(route, revision=client.get("/api/cases/1")["revision"], **body)

    for turn in range(ROUNDS):
        change("POST /cases/{id}/reopen", reason="A benchmark")
        change("POST /cases/{id}/withdraw")
        change("POST /cases/{id}/reopen", reason="A benchmark")
        change("PATCH /cases/{id}", patient_name=f"Patient {time.time()}")
        change("PATCH /specimens/{id}", site=f"Site {time.time()}")
        change("PUT /cases/{id}/assignee", assignee=turn % 2 or None)
        change("PUT /cases/{id}/wait", waiting_for="stains")
        change("PUT /cases/{id}/wait")
        send("POST /cases/{id}/opinions", text="Agreed")
        region = send("POST /slides/{id}/regions", kind="gleason3", points=TRIANGLE)["id"]
        send("DELETE /regions/{id}", region)
        seen = client.get("/api/cases/1")["specimens"][0]["suggestion"]["stamp"]
        own = {"action": "reject", "diagnosis": {"categories": ["asap"]}, "justification": "Few"}
        change("POST /specimens/{id}/decisions", suggestion=seen, **own)
        change("PATCH /cases/{id}/report", comment=f"Comment {time.time()}")
        change("POST /cases/{id}/sign", password=PASSWORD)
        send("POST /queue/cancel")
        send("POST /queue/retry")
    return {route: statistics.median(own) for route, own in times.items()}
