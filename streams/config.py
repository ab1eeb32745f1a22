"""Every setting of the service, as one frozen record. `shutterline.settings` fills it."""

import base64
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AnyHttpUrl, Field, SecretStr, model_validator

from processors.record import Record
from processors.settings import (
    CoverSettings,
    ImageLimits,
    ListingSettings,
    PictureSettings,
    ScoringSettings,
    SearchSettings,
    SpotSettings,
)

OR_LOCAL = "or run `shutterline up` and name no server, store or prefix but that stack's."


def _source_location(text: str) -> str:
    if re.fullmatch(r"s3://[\w.-]+(/[^/]+)*/?", text):
        return text.rstrip("/")
    folder = os.path.normpath(os.path.expanduser(text))
    if not os.path.isabs(folder) or not folder.strip("/"):
        raise ValueError("a source is a folder's absolute path, other than /, or s3://bucket/prefix")
    return folder


SourceName = Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,64}$")]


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
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = "SCRAM-SHA-512"
    """How to [log in](managed.md#logging-in): PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM."""
    username: str | None = None
    """Setting it turns SASL on. For OAUTHBEARER, the client's ID."""
    password: SecretStr = SecretStr("")
    """That user's password, or the client's secret."""
    token_url: AnyHttpUrl | None = None
    """For OAUTHBEARER, the token endpoint."""
    token_ca: Path | None = None
    """The authority to trust for that endpoint, in PEM. By default the system's."""
    scope: str | None = None
    """The scopes to ask it for, with spaces between."""
    extensions: str = Field("", pattern=r"^([A-Za-z]+=[!-+\--~]+(,[A-Za-z]+=[!-+\--~]+)*)?$")
    """Sent to Kafka with the token, as name=value with commas between."""
    region: str | None = None
    """For AWS_MSK_IAM, the cluster's region. By default `AWS_REGION`."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.mechanism == "OAUTHBEARER" and not (self.token_url and self.username and self.password):
            raise ValueError("OAUTHBEARER needs a token_url, and the client's ID and secret as username and password")
        if self.token_url and "mechanism" not in self.model_fields_set:
            raise ValueError("a token_url needs the mechanism OAUTHBEARER")
        if self.mechanism == "AWS_MSK_IAM" and not self.aws_region:
            raise ValueError("AWS_MSK_IAM needs a region, or AWS_REGION")
        return self

    @property
    def aws_region(self) -> str | None:
        return self.region or os.environ.get("AWS_REGION")

    @property
    def uses_tokens(self) -> bool:
        return self.mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    @property
    def wanted(self) -> bool:
        return self.uses_tokens or bool(self.username)

    @property
    def token_extensions(self) -> dict[str, str]:
        return dict(pair.split("=", 1) for pair in self.extensions.split(",") if pair)


def _http_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    with suppress(ValueError):
        if "://" in text and len(text.split()) == 1:
            return SecretStr(str(AnyHttpUrl(text)))
    raise ValueError("SHUTTERLINE_WEBHOOK__URL must be a whole http:// or https:// address")


def _signing_secret(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip().removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if 24 <= len(base64.b64decode(text + "=" * (-len(text) % 4), validate=True)) <= 64:
            return SecretStr(text)
    raise ValueError(
        "SHUTTERLINE_WEBHOOK__SECRET, and any old one, must be whsec_ and then 24 to 64 random bytes in Base64. "
        "`echo whsec_$(openssl rand -base64 32)` makes one"
    )


class Webhook(Record):
    url: Annotated[SecretStr, AfterValidator(_http_url)] | None = None
    """Where [webhooks](webhooks.md) are posted. Without it there are none."""
    secret: Annotated[SecretStr, AfterValidator(_signing_secret)] | None = None
    """Signs each call: `whsec_` and then 24 to 64 bytes in Base64."""
    old_secret: Annotated[SecretStr, AfterValidator(_signing_secret)] | None = None
    """Signs each call too, while the site moves to a new secret."""
    enabled: bool = True
    """False turns webhooks off even though there is a URL."""
    concurrency: int = Field(32, ge=1, le=512)
    """The most calls under way at once, from all workers together."""
    timeout: float = Field(15, gt=0, le=300)
    """The seconds that the site has to answer a call."""

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if self.url and not self.secret:
            raise ValueError("webhook.url needs webhook.secret. Set SHUTTERLINE_WEBHOOK__SECRET")
        return self

    @property
    def on(self) -> bool:
        return self.enabled and self.url is not None


class Config(Record):
    kafka: str | None = None
    """Bootstrap servers, as host:port with commas between."""
    kafka_tls: Tls = Field(default_factory=Tls)
    kafka_sasl: Sasl = Field(default_factory=Sasl)
    redis: SecretStr | None = None
    """A redis:// or rediss:// URL, with its password and TLS options. It may name any node of a cluster."""
    triton: str | None = None
    """Triton's gRPC address, as host:port. Without it the model runs in the worker."""
    triton_tls: Tls = Field(default_factory=Tls)
    blobs: str | None = None
    """A folder, or s3://bucket/prefix with the usual AWS_* variables."""
    sources: dict[SourceName, Annotated[str, AfterValidator(_source_location)]] = Field(default_factory=dict)
    """Your own folders and buckets whose photos are [read in place](archive.md#sources), each under a name."""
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
    """Decoding processes in a worker for live uploads, and as many for a backfill. By default its cores plus one."""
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
    pictures: PictureSettings = Field(default_factory=PictureSettings)
    spots: SpotSettings = Field(default_factory=SpotSettings)
    listings: ListingSettings = Field(default_factory=ListingSettings)
    search: SearchSettings = Field(default_factory=SearchSettings)
    webhook: Webhook = Field(default_factory=Webhook)
