"""What the model found, what the endoscopist says of it, and the polyps that follow from both."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from polypwatch import BadInputError
from polypwatch.contract import XYXY
from polypwatch_serving.files.records import validate

Location = Literal[
    "terminal_ileum",
    "caecum",
    "ascending_colon",
    "hepatic_flexure",
    "transverse_colon",
    "splenic_flexure",
    "descending_colon",
    "sigmoid_colon",
    "rectum",
]
LOCATIONS: tuple[Location, ...] = get_args(Location)
ShortText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
Value = TypeVar("Value")

_JPEG_URL = r"^data:image/jpeg;base64,"  # so that a report's page can load nothing from elsewhere


class Stored(BaseModel):
    """An immutable part of a report. Keys that a later release has added are kept."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Review(Stored):
    """The endoscopist's word on one finding."""

    dismissed: bool = False
    """It is no polyp."""
    merged_into: int | None = None
    """The id of the finding that shows the same polyp."""
    diagnosis: ShortText | None = None
    size_mm: Annotated[float, Field(gt=0, le=200)] | None = None
    location: Location | None = None
    remark: Annotated[str, StringConstraints(strip_whitespace=True, max_length=500)] | None = None

    @property
    def is_given(self) -> bool:
        return any(vars(self).values())


class Finding(Stored):
    """What the model took for one polyp. Times are seconds from the start of the procedure."""

    id: int
    merged_ids: tuple[int, ...] = ()
    """The other ids that it was shown under, until the tracker recognised it."""
    label: str | None
    """The model's diagnosis, which no review changes."""
    confidence: float | None
    first_seen_s: float
    alert_s: float
    last_seen_s: float
    picture_s: float
    picture: str = Field(pattern=_JPEG_URL, repr=False)
    """Its best view, as a data URL."""
    picture_box: XYXY | None = None
    """Where it is in that picture, in shares of the width and the height."""
    review: Review = Review()


@dataclass(frozen=True)
class Lesion:
    """A finding together with those that the endoscopist merged into it."""

    findings: tuple[Finding, ...]
    """The first gives its id, its picture and, where it has them, its answers."""

    @property
    def id(self) -> int:
        return self.findings[0].id

    @property
    def is_dismissed(self) -> bool:
        return self.findings[0].review.dismissed

    @property
    def review(self) -> Review:
        """A merge loses nothing that was entered for either finding."""
        reviews = [finding.review for finding in self.findings]
        return reviews[0].replace(
            diagnosis=_first_given(review.diagnosis for review in reviews),
            size_mm=_first_given(review.size_mm for review in reviews),
            location=_first_given(review.location for review in reviews),
            remark=_first_given(review.remark for review in reviews),
        )

    @property
    def model_label(self) -> str | None:
        """None if the model gave none, or contradicted itself."""
        labels = {finding.label for finding in self.findings if finding.label}
        return labels.pop() if len(labels) == 1 else None

    @property
    def diagnosis(self) -> str | None:
        """The endoscopist's, or else the model's."""
        return self.review.diagnosis or self.model_label

    @property
    def first_seen_s(self) -> float:
        return min(finding.first_seen_s for finding in self.findings)

    @property
    def last_seen_s(self) -> float:
        return max(finding.last_seen_s for finding in self.findings)


def group_lesions(findings: Sequence[Finding]) -> list[Lesion]:
    """Each finding is in one of them, also if it is dismissed."""
    groups = {each.id: [each] for each in findings if each.review.merged_into is None}
    for each in findings:
        if each.review.merged_into is not None:
            # A file that was edited by hand may name a finding that heads no group.
            head = each.review.merged_into if each.review.merged_into in groups else each.id
            groups.setdefault(head, []).append(each)
    return [Lesion(tuple(groups[head])) for head in sorted(groups)]


def revise(findings: Sequence[Finding], number: int, changes: Mapping[str, Any]) -> list[Finding]:
    """The findings, with `changes` made to the review of the one whose id is `number`."""
    by_id = {finding.id: finding for finding in findings}
    if number not in by_id:
        raise BadInputError(f"there is no finding #{number}")
    for key in changes.keys() - Review.model_fields.keys():
        raise BadInputError(f"a review has no {key!r}")
    review = validate(Review, by_id[number].review.model_dump() | dict(changes), f"#{number}")
    if review.merged_into is not None and "merged_into" in changes:
        _check_merge(number, by_id.get(review.merged_into))

    # The findings that were merged into this one move with it, and do not refill a cleared entry.
    passed_on: dict[str, Any] = {key: None for key, value in changes.items() if value is None}
    passed_on["merged_into"] = review.merged_into or number

    def revised(finding: Finding) -> Finding:
        if finding.id == number:
            return finding.replace(review=review)
        if finding.review.merged_into == number:
            return finding.replace(review=finding.review.replace(**passed_on))
        return finding

    return [revised(finding) for finding in findings]


def _check_merge(number: int, target: Finding | None) -> None:
    if target is None or target.id == number:
        raise BadInputError(f"#{number} can be merged only into another finding")
    if target.review.dismissed:
        raise BadInputError(f"#{target.id} is dismissed: restore it first")
    if target.review.merged_into is not None:
        raise BadInputError(f"#{target.id} has been merged into #{target.review.merged_into}")


def _first_given(values: Iterable[Value | None]) -> Value | None:
    return next(filter(None, values), None)
