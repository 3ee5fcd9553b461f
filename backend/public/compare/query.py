"""What a comparison's address may say. The page and the API read the same."""

from typing import Annotated, Literal

from django.http import QueryDict
from pydantic import BaseModel, Field, ValidationError

from backend.bench.schema import Text
from backend.public.compare.figures import MetricName
from backend.results.forms import MAX_NAME_LENGTH

Varying = Literal["tunnel", "firmware", "model"]
Key = Annotated[Text, Field(max_length=300)]


class Question(BaseModel):
    """Whatever is left out is chosen so that there is most to compare. `held` in the answer lists the choices."""

    vary: Varying = Field(default="tunnel", description="What differs from bar to bar")
    model: Key = Field(default="", description="A model's id; held unless models vary")
    q: Annotated[Text, Field(max_length=MAX_NAME_LENGTH)] = Field(
        default="",
        description="Words of a model's name, alias or SoC; narrows the models to choose from, or the rows",
    )
    firmware: Key = Field(
        default="",
        description="A build's id, where tunnels vary; else each best-supported figure",
    )
    firmware_series: Key = Field(
        default="",
        description="Where models vary, such as `OpenWrt 23.05`; else the best supported",
    )
    tunnel: Key = Field(default="", description="A tunnel's name, or the key of one set-up of it")
    traffic: Key = Field(default="", description="The key of a topology with a kind of traffic")
    metric: MetricName | None = None
    baseline: Key = Field(default="", description="A row's key, or a tunnel's name")
    only: list[Key] = Field(default=[], max_length=500, description="The keys of the rows to keep")


def read_question(query: QueryDict) -> tuple[Question, list[str]]:
    """With a message for each parameter that had to be left out."""
    given: dict[str, object] = {name: query[name] for name in Question.model_fields if query.get(name)}
    given["only"] = query.getlist("only")
    try:
        return Question.model_validate(given), []
    except ValidationError as error:
        problems = {str(each["loc"][0]): each["msg"] for each in error.errors()}
    kept = {name: value for name, value in given.items() if name not in problems}
    messages = [f"The address's `{name}` was left out. {problem}." for name, problem in problems.items()]
    return Question.model_validate(kept), messages
