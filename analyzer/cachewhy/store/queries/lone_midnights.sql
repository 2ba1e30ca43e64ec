-- A table whose only rows start at midnight is taken for one of days. Its rows are hours after all where other files
-- have the day's later hours but not the first, and those hold more than it does.
with lone as (
    select source_file, any_value(started_at) as midnight, sum(prompt_tokens) as tokens from internal.buckets
    where format = 'table'
    group by source_file
    having min(started_at) = max(started_at) and bool_and(ended_at - started_at = 86400)
),

hourly as (
    select lone.source_file
    from lone
    join (select distinct source_file, model, service, scope, labels from internal.buckets) as own using (source_file)
    join internal.buckets as hours
        on hours.format = 'table' and hours.ended_at - hours.started_at = 3600
        and hours.started_at >= midnight and hours.started_at < midnight + 86400
        and (hours.model, hours.service, hours.scope, hours.labels)
        is not distinct from (own.model, own.service, own.scope, own.labels)
    group by lone.source_file, midnight, tokens
    having min(hours.started_at) > midnight and sum(hours.prompt_tokens) >= tokens
)

update internal.buckets set ended_at = started_at + 3600 where source_file in (from hourly)
