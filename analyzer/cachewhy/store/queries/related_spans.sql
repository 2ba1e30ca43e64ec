-- The stored spans above and below those in `fresh`.
with recursive above(span) as (
    select parent from fresh
    union
    select parent from internal.spans join above using (span)
),

below(span) as (
    select span from fresh
    union
    select spans.span from internal.spans join below on spans.parent = below.span
)

select distinct span, parent, request_id from internal.spans where span in (from above union from below)
