"""Builds many small synthetic logs, each with text and a template of its own, so that one database holds them all."""

from cachewhy_samples.provider import Sent, exchanges
from cachewhy_samples.writing import CLAUDE, START, Writer, cached, claude, clock, said

DAY = 86_400


class SmallLog:
    def __init__(self, name):
        self.name, self._writer, self._stated, self._sent = name, Writer(name), [], []
        self.rules = self.prose(2000)

    def prose(self, tokens):
        """New text, at four characters a token."""
        return self._writer.prose(2 * tokens + 32)[: 4 * tokens]

    def question(self, tokens=20):
        return said("user", self.prose(tokens))

    def answer(self, tokens=50):
        return said("assistant", self.prose(tokens))

    def turn(self, history, rules=None, **more):
        """A request with a marker on the instructions and on the newest message."""
        *earlier, last = history
        marked = said(last["role"], *last["content"][:-1], cached(last["content"][-1]))
        return claude([cached(rules or self.rules)], [*earlier, marked], **more)

    def conversation(self, turns, tokens=1000):
        """The history at each turn."""
        history = []
        for _ in range(turns):
            history = [*history, self.question(tokens)]
            yield history
            history = [*history, self.answer()]

    def send(self, at, body, **extra):
        """A call whose counts come from the independent model of the provider."""
        self._sent.append(Sent(START + at, body, extra))

    def ask(self, at, has_clock=False):
        rules = f"{self.rules}\nThe time is {clock(START + at)}." if has_clock else self.rules
        self.send(at, claude([cached(rules)], [self.question()]))

    def state(self, at, body=None, read=0, write=0, plain=3, model=CLAUDE, **extra):
        """A call with these counts."""
        model = body["model"] if body else model
        usage = {"input_tokens": plain, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
        if model != CLAUDE:
            usage = {"prompt_tokens": plain + read, "prompt_tokens_details": {"cached_tokens": read}}
        response = {"id": f"{self.name} {len(self._stated)}", "model": model, "usage": usage}
        self._stated.append({"timestamp": START + at, "request": body, "response": response, **extra})

    def records(self):
        records = [*self._stated, *exchanges(self._sent, self.name)]
        return [
            record | {"template": self.name + record.get("template", ""), "tags": [self.name]} for record in records
        ]


def feed_logs(tool, writers):
    """`writers` gives, by name, a function that fills a `SmallLog`."""
    records = []
    for name, write in writers.items():
        write(log := SmallLog(name))
        records += log.records()
    tool.feed(records)
    return tool


def own_findings(tool, name):
    own = f"select template_id from requests where tags[1] = '{name}'"
    return tool.records(f"select * from findings where template_id in ({own}) order by first_seen_at, cause")
