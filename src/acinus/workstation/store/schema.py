"""The tables. A change here needs a revision in `migrations/versions`."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    MetaData,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from acinus.slides.stain import is_other_stain
from acinus.workstation.fields import natural


def now() -> datetime:
    return datetime.now(UTC)


class Utc(TypeDecorator[datetime]):
    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: Utc,
        list[str]: JSON,
        list[float]: JSON,
    }


class Numbered(Base):
    __abstract__ = True
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class Settings(Numbered):
    """One row."""

    __tablename__ = "settings"
    station: Mapped[str]
    """Ties the database to its data folder."""
    secret: Mapped[str]
    """The key of patients' pseudonyms."""
    model: Mapped[str]
    laboratory: Mapped[str] = mapped_column(default="")
    second_read: Mapped[bool] = mapped_column(default=False)
    idle_minutes: Mapped[int] = mapped_column(default=30)


class User(Numbered):
    __tablename__ = "users"
    username: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    roles: Mapped[list[str]]
    password: Mapped[str | None]
    """An Argon2 hash; None until the person has chosen one."""
    disabled: Mapped[bool] = mapped_column(default=False)


class Credential(Base):
    """A login, a token or a one-time link. Only the hash of its secret is kept."""

    __tablename__ = "credentials"
    digest: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"), index=True)
    label: Mapped[str]
    used: Mapped[datetime] = mapped_column(default=now)
    expires: Mapped[datetime]


class Attempt(Numbered):
    """A recent try at a password that has not proved right."""

    __tablename__ = "attempts"
    account: Mapped[str]
    address: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)


class Case(Numbered):
    __tablename__ = "cases"
    __table_args__ = (Index(None, "status", "triage"),)
    accession: Mapped[str] = mapped_column(default="")
    accession_key: Mapped[str | None] = mapped_column(unique=True)
    patient_name: Mapped[str] = mapped_column(default="")
    birth_date: Mapped[date | None]
    record_number: Mapped[str] = mapped_column(default="")
    clinical: Mapped[str] = mapped_column(default="")
    comment: Mapped[str] = mapped_column(default="")
    synthetic: Mapped[bool] = mapped_column(default=False)
    assignee_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"), index=True)
    waiting_for: Mapped[str] = mapped_column(default="")
    waiting_note: Mapped[str] = mapped_column(default="")
    version: Mapped[int] = mapped_column(default=0)
    """Of its latest signed report."""
    reopened: Mapped[str] = mapped_column(default="")
    """`amendment` or `addendum`, while a signed case is open again."""
    reason: Mapped[str] = mapped_column(default="")
    addendum: Mapped[str] = mapped_column(default="")
    revision: Mapped[int] = mapped_column(default=0)
    """Counts people's changes. Each request names the one that its sender saw."""
    received: Mapped[datetime] = mapped_column(default=now)
    changed: Mapped[datetime] = mapped_column(default=now, index=True)
    changed_by: Mapped[str] = mapped_column(default="")

    # What the worklist shows and sorts by, kept up by `cases.state.refresh`.
    title: Mapped[str] = mapped_column(default="")
    search: Mapped[str] = mapped_column(default="")
    status: Mapped[str] = mapped_column(default="open")
    suggested: Mapped[str] = mapped_column(default="")
    needs_review: Mapped[bool] = mapped_column(default=False)
    triage: Mapped[int] = mapped_column(default=0)
    specimen_count: Mapped[int] = mapped_column(default=0)
    decided_count: Mapped[int] = mapped_column(default=0)
    slide_count: Mapped[int] = mapped_column(default=0)
    busy_count: Mapped[int] = mapped_column(default=0)
    failed_count: Mapped[int] = mapped_column(default=0)
    signed_as: Mapped[str] = mapped_column(default="")

    assignee: Mapped[User | None] = relationship()
    all_specimens: Mapped[list[Specimen]] = relationship(back_populates="case")
    opinions: Mapped[list[Opinion]] = relationship(order_by="Opinion.id")
    reports: Mapped[list[SignedReport]] = relationship(order_by="SignedReport.version")

    @property
    def specimens(self) -> list[Specimen]:
        """A specimen that has lost all its slides stays stored, for the sake of its decisions."""
        return sorted((s for s in self.all_specimens if s.slides), key=lambda s: natural(s.name))

    @property
    def slides(self) -> list[Slide]:
        return [slide for specimen in self.specimens for slide in specimen.slides]


class Specimen(Numbered):
    __tablename__ = "specimens"
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), index=True)
    name: Mapped[str]
    site: Mapped[str] = mapped_column(default="")
    sampling: Mapped[str] = mapped_column(default="")

    case: Mapped[Case] = relationship(back_populates="all_specimens")
    all_slides: Mapped[list[Slide]] = relationship(back_populates="specimen", lazy="selectin")
    decisions: Mapped[list[StoredDecision]] = relationship(
        back_populates="specimen", order_by="StoredDecision.id", lazy="selectin"
    )

    @property
    def slides(self) -> list[Slide]:
        return sorted((s for s in self.all_slides if not s.removed), key=lambda s: natural(s.name))

    @property
    def decision(self) -> StoredDecision | None:
        return next((decision for decision in self.decisions if decision.standing), None)


class SlideState(StrEnum):
    PREPARING = "preparing"
    QUEUED = "queued"
    ANALYSING = "analysing"
    ANALYSED = "analysed"
    NOT_HE = "not_he"
    FAILED = "failed"
    CANCELLED = "cancelled"


BUSY = (SlideState.PREPARING, SlideState.QUEUED, SlideState.ANALYSING)
STOPPED = (SlideState.FAILED, SlideState.CANCELLED)


class Slide(Numbered):
    __tablename__ = "slides"
    specimen_id: Mapped[int] = mapped_column(ForeignKey("specimens.id"), index=True)
    name: Mapped[str]
    location: Mapped[str]
    """See `Station.locate`."""
    digest: Mapped[str] = mapped_column(index=True)
    stain: Mapped[str] = mapped_column(default="")
    stated_mpp: Mapped[float | None]
    other_colours: Mapped[bool] = mapped_column(default=False)
    """No stain was stated, and by its colours it is not H&E."""
    removed: Mapped[bool] = mapped_column(default=False)

    width: Mapped[int | None] = mapped_column(BigInteger)
    """None until the file has been opened."""
    height: Mapped[int | None] = mapped_column(BigInteger)
    file_mpp: Mapped[float | None]
    labels: Mapped[list[str]] = mapped_column(default=list)
    thumbnail: Mapped[bytes | None] = mapped_column(deferred=True)

    state: Mapped[str] = mapped_column(index=True)
    job: Mapped[str] = mapped_column(unique=True)
    """Names the latest run. The results of any other are dropped."""
    model: Mapped[str]
    urgent: Mapped[bool] = mapped_column(default=False)
    progress: Mapped[float] = mapped_column(default=0)
    message: Mapped[str] = mapped_column(default="")

    specimen: Mapped[Specimen] = relationship(back_populates="all_slides")
    analyses: Mapped[list[StoredAnalysis]] = relationship(
        order_by="StoredAnalysis.id", lazy="selectin"
    )

    @property
    def mpp(self) -> float | None:
        return self.stated_mpp or self.file_mpp

    @property
    def counted(self) -> bool:
        return not (self.other_colours or is_other_stain(self.stain))

    @property
    def analysis(self) -> StoredAnalysis | None:
        return next((analysis for analysis in self.analyses if analysis.standing), None)


class StoredAnalysis(Numbered):
    __tablename__ = "analyses"
    slide_id: Mapped[int] = mapped_column(ForeignKey("slides.id"), index=True)
    job: Mapped[str] = mapped_column(unique=True)
    standing: Mapped[bool] = mapped_column(default=True)
    summary: Mapped[str]
    """The Analysis without its outlines and cells."""
    peaks: Mapped[list[float]]
    """The highest probability of patterns 3, 4 and 5 in any cell."""
    whole: Mapped[bytes] = mapped_column(deferred=True)
    """`analysis.json`, compressed with zlib."""


class Sighting(Base):
    """This person has been shown a suggestion that rests on this slide."""

    __tablename__ = "sightings"
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    slide_id: Mapped[int] = mapped_column(ForeignKey("slides.id"), primary_key=True)


class StoredDecision(Numbered):
    """Only `standing` ever changes."""

    __tablename__ = "decisions"
    specimen_id: Mapped[int] = mapped_column(ForeignKey("specimens.id"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    standing: Mapped[bool]
    content: Mapped[str]
    at: Mapped[datetime]
    slides: Mapped[str]
    """The slides that it was made on: see `cases.state.slides_key`."""

    # For the quality page.
    action: Mapped[str]
    blinded: Mapped[bool]
    model: Mapped[str]
    suggested_group: Mapped[int | None]
    decided_group: Mapped[int | None]

    specimen: Mapped[Specimen] = relationship(back_populates="decisions")


class DrawnRegion(Numbered):
    __tablename__ = "regions"
    __table_args__ = ({"sqlite_autoincrement": True},)  # a deleted one's id is not given again
    slide_id: Mapped[int] = mapped_column(ForeignKey("slides.id"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    kind: Mapped[str]
    points: Mapped[list[list[float]]] = mapped_column(JSON)


class Opinion(Numbered):
    __tablename__ = "opinions"
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str]
    recorded_by: Mapped[str]
    """Who wrote it down, for a colleague without an account."""
    text: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)


class SignedReport(Numbered):
    """Never changes."""

    __tablename__ = "reports"
    __table_args__ = (UniqueConstraint("case_id", "version"),)
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"))
    version: Mapped[int]
    content: Mapped[str]
    sha256: Mapped[str]
    audit_number: Mapped[int]
    audit_hash: Mapped[str]


class AuditEntry(Base):
    __tablename__ = "audit"
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[str]
    """As text, so that every database gives back what was hashed."""
    actor: Mapped[str] = mapped_column(index=True)
    action: Mapped[str] = mapped_column(index=True)
    record: Mapped[str]
    case_id: Mapped[int | None] = mapped_column(index=True)
    details: Mapped[str]
    hash: Mapped[str]


class Heartbeat(Base):
    __tablename__ = "workers"
    id: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime]
