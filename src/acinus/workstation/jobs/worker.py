"""A worker: DBOS runs the steps, and a loop keeps DBOS in line with the slides.

A request only sets a slide's state, in its own transaction. The loop gives each such slide a
workflow whose id comes from the job, so a kill at any point neither loses nor doubles one.
"""

import logging
import threading
import time
import uuid
from contextlib import suppress

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID
from sqlalchemy import delete, select
from sqlalchemy.exc import DBAPIError, OperationalError

from acinus.batch.isolation import Worker
from acinus.workstation.jobs.queue import DEAD_AFTER, database_time, live_workers
from acinus.workstation.jobs.steps import MODEL_PROCESS, STATES, Steps
from acinus.workstation.store.database import sqlite_url
from acinus.workstation.store.schema import Heartbeat, Slide
from acinus.workstation.store.station import Station
from acinus.workstation.store.trouble import log_trouble
from acinus.workstation.viewer.pixels import Readers

WORKFLOWS_VERSION = "1"
"""DBOS resumes only workflows of the same version, and its default changes with the code."""
MAX_RECOVERIES = 5
BEAT_EVERY_S, LOOK_EVERY_S = 2, 0.25
WINDOW = 100
"""So many slides have a workflow at a time, for each step."""


def run_worker(station: Station, stop: threading.Event) -> None:
    """Work until `stop` is set. A process can run one worker at a time."""
    worker = _Supervisor(station)
    try:
        worker.beat()
        worker.launch()
        worker.supervise(stop)
    finally:
        worker.close()


class _Supervisor:
    def __init__(self, station: Station) -> None:
        self._station, self._steps = station, Steps(station, Readers(), Worker(MODEL_PROCESS))
        self._id = uuid.uuid4().hex
        """New at every start: two live processes under one id would both resume its jobs."""
        self._step_ended, self._beaten = threading.Event(), threading.Event()
        self._workflows = {name: self._workflow(name) for name in STATES}

    def launch(self) -> None:
        url = self._station.url
        if self._station.is_sqlite:
            (file := self._station.folder / "jobs.db").touch(0o600)
            url = sqlite_url(file)
        DBOS(
            config={
                "name": "acinus",
                "system_database_url": url.render_as_string(hide_password=False),
                "sys_db_pool_size": 5,
                "executor_id": self._id,
                "application_version": WORKFLOWS_VERSION,
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "ERROR",
                "enable_otlp": False,
            }
        )
        logging.getLogger("dbos").addFilter(_unless_outage)
        DBOS.launch()
        for name in STATES:
            DBOS.register_queue(name, worker_concurrency=1)

    def supervise(self, stop: threading.Event) -> None:
        beaten = 0.0
        while not stop.is_set():
            try:
                if time.monotonic() - beaten > BEAT_EVERY_S:
                    self.beat()
                    self._requeue_orphans()
                    beaten = time.monotonic()
                for name in STATES:
                    self._dispatch(name)
            except DBAPIError as error:
                log_trouble(error)
                stop.wait(BEAT_EVERY_S)
            if self._step_ended.wait(LOOK_EVERY_S):
                self._step_ended.clear()
                time.sleep(0.02)  # for DBOS to record it, and so to free the queue

    def beat(self) -> None:
        with self._station.writing() as db:
            moment = database_time(db)
            db.merge(Heartbeat(id=self._id, at=moment))
            db.execute(delete(Heartbeat).where(Heartbeat.at < moment - DEAD_AFTER))
        self._beaten.set()

    def close(self) -> None:
        # A step that is cut off now is resumed later, which DBOS would log as a fault.
        logging.getLogger("dbos").setLevel(logging.CRITICAL)
        DBOS.destroy(destroy_registry=True)
        self._steps.close()
        self._beaten.set()
        # So that others take over at once. In an outage they notice by the silence.
        with suppress(OperationalError), self._station.writing() as db:
            db.execute(delete(Heartbeat).filter_by(id=self._id))

    def _workflow(self, name: str) -> object:
        @DBOS.step(name=f"{name} step")
        def step(job: str) -> None:
            try:
                self._through_outages(name, job)
            finally:
                self._step_ended.set()

        @DBOS.workflow(name=name, max_recovery_attempts=MAX_RECOVERIES)
        def workflow(job: str) -> None:
            step(job)

        return workflow

    def _through_outages(self, name: str, job: str) -> None:
        """Wait for a database that is away or full, however long: it could not note a failure."""
        while True:
            self._beaten.clear()
            try:
                getattr(self._steps, name)(job)
                return
            except OperationalError as error:
                log_trouble(error)
                self._beaten.wait(DEAD_AFTER.total_seconds())

    def _dispatch(self, name: str) -> None:
        wanting = select(Slide.job, Slide.urgent).where(
            Slide.state.in_(STATES[name]), ~Slide.removed
        )
        with self._station.reading() as db:
            slides = db.execute(wanting.order_by(Slide.urgent.desc(), Slide.id).limit(WINDOW)).all()
        if not slides:
            return
        ids = [f"{name}-{slide.job}" for slide in slides]
        known = DBOS.list_workflows(workflow_ids=ids, load_input=False, load_output=False)
        statuses = {workflow.workflow_id: workflow.status for workflow in known}
        for own, slide in zip(ids, slides, strict=True):
            if own not in statuses:
                with SetWorkflowID(own), SetEnqueueOptions(priority=1 if slide.urgent else 2):
                    DBOS.enqueue_workflow(name, self._workflows[name], slide.job)  # type: ignore[arg-type]
            elif statuses[own] == "MAX_RECOVERY_ATTEMPTS_EXCEEDED":
                cause = "The worker died each time that it took this slide. Is memory short?"
                self._steps.fail(slide.job, name, cause)
            elif statuses[own] not in ("ENQUEUED", "PENDING"):
                # If it ended well, the slide has moved on since it was read, and this does nothing.
                cause = "The result could not be stored. The worker's log names the cause."
                self._steps.fail(slide.job, name, cause)
        DBOS.wake_queue(name)

    def _requeue_orphans(self) -> None:
        """DBOS does not notice by itself that a worker has died."""
        running = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        with self._station.reading() as db:
            dead = {str(workflow.executor_id) for workflow in running} - live_workers(db)
        if dead:
            DBOS.recover_workflows(sorted(dead))


def _unless_outage(record: logging.LogRecord) -> bool:
    """One line tells of it, in place of a traceback for each workflow."""
    if record.exc_info and isinstance(error := record.exc_info[1], OperationalError):
        log_trouble(error)
        return False
    return True
