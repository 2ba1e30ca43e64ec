"""Templates for a handful of request bodies, which have no times. Nothing here needs Polars or a database."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cachewhy.prompts.sketch import weight
from cachewhy.templates.clusters import VERSION_SHARE, Cluster, Use, alike, holder_counts, merged
from cachewhy.templates.discovery import Template, discover
from cachewhy.templates.names import name_for
from cachewhy.templates.slots import VARIANT_SHARE

if TYPE_CHECKING:
    from cachewhy.calls import Prompt
    from cachewhy.ingest.apis.requests import PromptReader


class Group(NamedTuple):
    name: str | None
    members: list[int]  # places in the list of prompts
    is_free_form: bool  # they have no fixed instructions in common


def group_prompts(prompts: Sequence["Prompt"], reader: "PromptReader") -> list[Group]:
    """Group prompts that `reader` has read into templates, in the order of their first members."""
    openings = Counter(wording for wording, _ in dict.fromkeys((prompt.wording, prompt.opening) for prompt in prompts))
    uses = [(wording, Use(conversations=count)) for wording, count in openings.items()]
    texts = reader.splitter.payloads.get
    clusters = discover([], uses, reader.wordings.sketches, texts)
    # Two or three bodies are too few to show a slot, but were hardly given together by chance.
    singles = [one for one in clusters if one.use.conversations == 1 and not one.has_slot]
    clusters = [one for one in clusters if one not in singles]
    clusters += [merged(group) for group in alike(singles, VARIANT_SHARE, lambda a, b: True)]
    templates_with = holder_counts(clusters)
    groups = []
    for one in clusters:
        wordings = set(one.wordings)
        members = [place for place, prompt in enumerate(prompts) if prompt.wording in wordings]
        groups.append(Group(name_for(one, templates_with, texts), members, one.is_free_form))
    return sorted(groups, key=lambda group: group.members)


def match_prompt(prompt: "Prompt", reader: "PromptReader", stored: Iterable[Template]) -> Template | None:
    """The discovered template that the prompt would belong to, or whose next version it would be."""
    one = Cluster.of_wording(prompt.wording, reader.wordings.sketches[prompt.wording], Use())
    templates = {template.as_cluster(Use()): template for template in stored if template.phrases}

    def shared_bytes(template: Cluster) -> int:
        return weight(template.phrase_set.intersection(one.phrases))

    def is_similar(template: Cluster) -> bool:
        size = template.size if template.has_slot else max(template.size, one.size)
        return shared_bytes(template) >= VERSION_SHARE * size

    similar = [template for template in templates if is_similar(template)]
    best = max(similar, key=lambda template: (shared_bytes(template), -template.size), default=None)
    return templates[best] if best else None
