"""Every setting of the service, as one frozen record. `shutterline.settings` fills it."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr

from processors.record import Record
from processors.settings import (
    CoverSettings,
    ImageLimits,
    ListingSettings,
    ScoringSettings,
    SearchSettings,
    SpotSettings,
)

OR_LOCAL = "or run `shutterline up` and name no server, store or prefix but that stack's."


class Tls(Record):
    enabled: bool = False
    """Encrypt the connection, and check the server's certificate."""
    ca: Path | None = None
    """The authority to trust, in PEM. By default the system's."""
    certificate: Path | None = None
    """This client's certificate, in PEM, if the server asks for one."""
    key: Path | None = None
    """That certificate's private key."""

    @property
    def wanted(self) -> bool:
        return self.enabled or self.ca is not None or self.certificate is not None


class Sasl(Record):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    """How to prove the password."""
    username: str | None = None
    """Setting it turns SASL on."""
    password: SecretStr = SecretStr("")
    """That user's password."""


class Config(Record):
    kafka: str | None = None
    """Bootstrap servers, as host:port with commas between."""
    kafka_tls: Tls = Field(default_factory=Tls)
    kafka_sasl: Sasl = Field(default_factory=Sasl)
    redis: SecretStr | None = None
    """A redis:// or rediss:// URL, with its password and TLS options."""
    triton: str | None = None
    """Triton's gRPC address, as host:port. Without it the model runs in the worker."""
    triton_tls: Tls = Field(default_factory=Tls)
    blobs: str | None = None
    """A folder, or s3://bucket/prefix with the usual AWS_* variables."""
    model: str = "fast"
    """fast, accurate or a bundle's folder. Once photos are stored, `rescore` changes the service's model."""
    prefix: str = Field("", pattern=r"^[A-Za-z0-9_-]{0,64}$")
    """Put before every topic, consumer group and Redis key, so that services can share servers."""

    partitions: int = Field(12, ge=1, le=1000)
    """Of each new topic. It is the most workers that a stage can use."""
    replication: int | None = Field(None, ge=1)
    """Of each new topic. By default 3, or every broker if there are fewer."""
    retention_days: float = Field(7, gt=0)
    """How long each new topic keeps events. A backup can be restored for this long."""

    start_hidden: bool = False
    """Hide each new photo until someone shows it, for sites that moderate first."""
    keep_originals: bool = True
    """Keep each uploaded file after analysis. The rendition is always kept."""
    decoders: int | None = Field(None, ge=1, le=256)
    """Decoding processes in a worker for live uploads, and as many for a backfill. By default one for each core."""
    decode_seconds: float = Field(60, gt=0)
    """How long one file may take before its decoder counts as hung."""
    session_seconds: float = Field(10, ge=1, le=300)
    """How long a dead worker keeps its partitions."""
    stuck_seconds: float = Field(60, ge=1)
    """How long a consumer may sit on waiting events before it is restarted."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug` adds a line for each batch."""

    images: ImageLimits = Field(default_factory=ImageLimits)
    scoring: ScoringSettings = Field(default_factory=ScoringSettings)
    covers: CoverSettings = Field(default_factory=CoverSettings)
    spots: SpotSettings = Field(default_factory=SpotSettings)
    listings: ListingSettings = Field(default_factory=ListingSettings)
    search: SearchSettings = Field(default_factory=SearchSettings)
