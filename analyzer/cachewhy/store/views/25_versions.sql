-- One row per lasting state of a template's tools, instructions, model and markers, for the templates that have had more than one.
with edits as (
    select calls.template_id, to_timestamp(calls.started_at) as started_at, calls.request_id, versions.* exclude (call_no)
    from internal.versions
    join internal.calls using (call_no)
),

starts as (
    select * from edits
    union all by name
    select distinct template_id, '-infinity'::timestamptz as started_at from edits
),

numbered as (
    select *, row_number() over (partition by template_id order by started_at) as version from starts
),

totals as (
    select
        template_id,
        version,
        min(requests.started_at) as first_at,
        count(*) as requests,
        hit_ratio(read_tokens, prompt_tokens) as hit_ratio
    from (select * from selected_requests semi join edits using (template_id)) as requests
    asof join numbered using (template_id, started_at)
    group by all
)

select
    template_id, -- The prompt template
    version, -- Counted from 1
    case when version = 1 then first_at else started_at end
        as started_at, -- When the edit was first seen, even before the period; for version 1, the period's first call
    request_id as first_request_id, -- The call that showed the edit; NULL for version 1
    path, -- Where its text first differs from the version before; NULL if it does not
    change, -- The kind of change in the text, or model or markers
    was, -- The text there before; NULL where no text is kept
    now, -- And after
    is_changing, -- Whether the prompt differs from call to call in this version
    requests, -- The number of calls
    hit_ratio, -- The hit ratio during this version
    lag(hit_ratio) over (partition by template_id order by version) as hit_ratio_before -- And during the one before
from totals
join numbered using (template_id, version)
