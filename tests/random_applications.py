"""Synthetic applications drawn at random, most with several faults at once and some with none."""

from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import CLAUDE, Writer, cached, clock, said, text

PRICES = {CLAUDE: (3, 0.3), "gpt-4.1": (2, 0.5), "gpt-5.6-terra": (2, 0.2)}  # input and read, per million tokens


class RandomApplication:
    def __init__(self, seed, **fixed):
        """Keyword arguments set a trait that would otherwise be drawn."""
        w = Writer(f"application {seed}")
        self.name, self.seed = f"application {seed}", seed
        self.model = w.choice([CLAUDE, CLAUDE, CLAUDE, "gpt-4.1", "gpt-5.6-terra"])
        self.turns = w.choice([1, 1, 3, 5])
        self.pause = w.choice([(40, 200), (40, 200), (350, 900)])
        self.slots = [slot for slot in ("tenant", "session", "clock") if w.random() < 0.3]
        self.shuffles_tools = w.random() < 0.2
        self.has_reminder = w.random() < 0.2
        self.marks = w.choice(["", "system", "last", "system last", "system last"])
        self.lifetime = w.choice([None, None, None, "1h"])
        vars(self).update(fixed)
        if self.model == "gpt-4.1":  # the provider's stand-in has no longer retention to move to
            self.pause, self.slots = (40, 200), [slot for slot in self.slots if slot != "tenant"]
        self.rules, self.tools = [w.prose(w.randint(1500, 2200)), w.prose(600)], w.tools(4)
        self.tenants = [f"Customer: {w.identifier()}\n{w.prose(200)}" for _ in range(5)]
        self.order = w.sample(["fixed", "fixed", *self.slots], 2 + len(self.slots))
        self.reminder = w.prose(48)

    def __repr__(self):
        shown = ("model", "turns", "pause", "order", "shuffles_tools", "has_reminder", "marks", "lifetime")
        return f"{self.name}: { ({name: getattr(self, name) for name in shown}) }"

    def traffic(self, hours=2, day=0):
        w, sent = Writer(f"{self.seed} day {day}"), []
        for start in w.times(hours, *self.pause):
            at, history = start + 86_400 * day, []
            values = {"tenant": w.choice(self.tenants), "session": f"Session id: {w.identifier()}"}
            for _ in range(self.turns):
                history = [*history, said("user", w.prose(160))]
                body = self._body(w, values | {"clock": f"The time is {clock(at)}."}, history)
                sent.append(Sent(at, body, {"template": self.name}))
                history, at = [*history, said("assistant", w.prose(200))], at + w.uniform(10, 50)
        return sorted(sent, key=lambda one: one.at)

    def _body(self, w, values, history):
        fixed = iter(self.rules)
        system = text("\n".join(values.get(part) or next(fixed) for part in self.order))
        messages = history + [said("user", self.reminder)] * (self.has_reminder and self.turns > 1)
        if self.model != CLAUDE:
            retention = {"prompt_cache_retention": "in_memory"} if self.model == "gpt-4.1" else {}
            return {"model": self.model, "messages": [{"role": "system", "content": [system]}, *messages], **retention}
        if "last" in self.marks:
            messages[-1] = said("user", cached(messages[-1]["content"][0], self.lifetime))
        tools = w.sample(self.tools, len(self.tools)) if self.shuffles_tools else self.tools
        system = cached(system, self.lifetime) if "system" in self.marks else system
        return {"model": CLAUDE, "max_tokens": 1024, "tools": tools, "system": [system], "messages": messages}


def logged(applications, **when):
    return list(exchanges(sent for application in applications for sent in application.traffic(**when)))


def input_usd(traffic):
    """What the independent model of the provider charges for this traffic's input."""
    total = 0
    for record in exchanges(traffic):
        usage, (plain, cheap) = record["response"]["usage"], PRICES[record["request"]["model"]]
        if details := usage.get("prompt_tokens_details"):
            read, write, long_write = details["cached_tokens"], details.get("cache_write_tokens", 0), 0
            uncached = usage["prompt_tokens"] - read - write
        else:
            read, write, uncached = (usage[f"{kind}input_tokens"] for kind in ("cache_read_", "cache_creation_", ""))
            long_write = usage["cache_creation"]["ephemeral_1h_input_tokens"]
        total += (uncached + 1.25 * write + 0.75 * long_write) * plain + read * cheap
    return total / 1e6
