"""`tracking`: the experiment tracker that hears of each run."""

from pydantic import SecretStr, field_validator

from pipeline_runtime.frozen import Frozen


class Tracking(Frozen):
    mlflow: SecretStr | None = None
    """An MLflow tracking URI. If it is empty, nothing is logged."""

    @field_validator("mlflow")
    @classmethod
    def _blank_is_off(cls, uri: SecretStr | None) -> SecretStr | None:
        return uri if uri and uri.get_secret_value().strip() else None
