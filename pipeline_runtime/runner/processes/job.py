"""A job: a typed request for work that needs libraries which the parent process never loads."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import TypeAdapter

from pipeline_runtime.frozen import Frozen

# Ingest has a process of its own, without TensorFlow, so that it works while the other imports.
ChildKind = Literal["ingest", "beam", "train", "verify"]

T = TypeVar("T")


class Job(Frozen, Generic[T]):
    """Its fields are the arguments, and `T` is the result.

    `function` is "module:name". It takes a JobContext and, as `job`, this value.
    """

    child: ClassVar[ChildKind]
    function: ClassVar[str]

    @classmethod
    def parse_result(cls, value: Any) -> T:
        generics = (getattr(base, "__pydantic_generic_metadata__", {}) for base in cls.__mro__)
        kind = next(each["args"][0] for each in generics if each.get("args"))
        result: T = TypeAdapter(kind).validate_python(value)
        return result
