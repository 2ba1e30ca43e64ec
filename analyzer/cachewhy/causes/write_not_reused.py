from cachewhy.causes.cause import Cause, Evidence


def describe(evidence: Evidence) -> str:
    unread = evidence.verdict.unread_tokens or 0
    if evidence.long_write_tokens and evidence.is_about_lifetime:
        return (
            f"Requests write about {evidence.long_write_tokens:,} tokens each with the long lifetime, and too few "
            "reads come late enough to repay its price."
        )
    summary = f"Requests write about {unread:,} tokens each that do not come back often enough to repay the write."
    if evidence.is_inferred:
        summary += " Counts alone cannot show whether that content is new or a changing value breaks its prefix."
    return summary


CAUSE = Cause(
    "write_not_reused",
    "Writes are not read again",
    explanation="A marker caches content that does not come back often enough to repay the write. A default write "
    "needs one read to pay off, and a long-lived one needs two. This is only ever a finding: the requests themselves "
    "are hits or cold starts.",
    not_to_confuse="A conversation's last write is never read, and that is the price of the others. Writes that are "
    "still alive at the end of the log do not count. A partial log hides reads, so it never gets this finding.",
    remedy="Remove the marker from the content that is used once, or go back to the default lifetime.",
    describe=describe,
    what_ifs=("remove-last-breakpoint", "short-ttl"),
    rests_on_absence=True,
)
