-- One row per template whose caching in the newest 24 hours is clearly worse than in the seven days before.
-- Worse means that more of its input cost was avoidable. Where the logs cannot show that, it means that tokens which
-- were read are now paid for in full. Clearly means by 10 points and 4 standard errors, with 10 calls on each side.
with newest as (
    select max(usual_time(started_at, flags)) as newest_at from internal.calls
),

recent as (
    select
        template_id,
        epoch(started_at) > newest_at - 86400 as is_latest,
        count(*) as requests,
        hit_ratio(read_tokens, prompt_tokens) as hit_ratio,
        avg(is_unexplained(avoidable_usd, cause, has_body)::integer) > 0.1 as is_unexplained,
        avg(read_tokens) as read_tokens,
        avg(prompt_tokens - read_tokens) as unread_tokens,
        sum(input_cost_usd) as input_usd,
        coalesce(sum(avoidable_usd) / nullif(sum(input_cost_usd), 0), 0) as avoidable_share,
        greatest(var_samp(requests.read_tokens / nullif(prompt_tokens, 0)), 0.01) as variance
    from requests, newest
    where requests.read_tokens is not null and not has_stray_time and epoch(started_at) > newest_at - 8 * 86400
    group by all
    having count(*) >= 10
),

compared as (
    select
        template_id,
        latest.requests,
        latest.hit_ratio,
        baseline.requests as baseline_requests,
        baseline.hit_ratio as baseline_hit_ratio,
        latest.avoidable_share - baseline.avoidable_share as shown_rise,
        case when latest.is_unexplained or baseline.is_unexplained then
            least(baseline.read_tokens - latest.read_tokens, latest.unread_tokens - baseline.unread_tokens)
        else 0 end as lost_reads,
        lost_reads / nullif(latest.read_tokens + latest.unread_tokens, 0) as counted_rise,
        greatest(shown_rise, counted_rise) as rise,
        -- At the baseline's avoidable share, the same unavoidable cost would have been the rest of a smaller bill.
        latest.input_usd * shown_rise / nullif(1 - baseline.avoidable_share, 0) as shown_usd,
        4 * sqrt(latest.variance / latest.requests + baseline.variance / baseline.requests) as noise
    from (select * from recent where is_latest) as latest
    join (select * from recent where not is_latest) as baseline using (template_id)
),

worse as (
    select * from compared where rise >= greatest(0.1, noise) and hit_ratio < baseline_hit_ratio
),

prices as (
    select template_id, avg(input_price - read_price) / 1e6 as discount_usd
    from selected_calls, newest
    where template_id in (select template_id from worse) and started_at > newest_at - 86400
    group by all
)

select
    template_id, -- The prompt template
    coalesce(name, template_id) as template, -- Its name
    requests, -- Its calls in the newest 24 hours
    hit_ratio, -- Their hit ratio
    baseline_requests, -- Its calls in the seven days before
    baseline_hit_ratio, -- Their hit ratio
    greatest(shown_usd, lost_reads * requests * discount_usd) as extra_usd, -- What the 24 hours cost more
    rise > shown_rise as is_estimate -- Whether that comes from the tokens no longer read
from worse
join prices using (template_id)
join internal.templates using (template_id)
