-- One row per finding that was accepted. While that is in force, the finding is in no alert or budget.
with judged as (
    select
        acceptances.*,
        coalesce(ends_at <= epoch(now()), false) as has_ended,
        coalesce(saving_usd_per_day > 2 * usd_per_day + 0.01, false) as has_grown
    from internal.acceptances
    left join findings using (finding_id)
)

select
    finding_id, -- The finding
    note, -- Why it was accepted
    to_timestamp(accepted_at) as accepted_at, -- When
    to_timestamp(ends_at) as ends_at, -- When it comes back by itself; NULL for never
    usd_per_day as accepted_usd_per_day, -- What it cost a day then, or as soon as that was known
    has_grown, -- Whether it now costs over twice that
    not (has_ended or has_grown) as is_in_force -- Whether it has neither ended nor grown
from judged
