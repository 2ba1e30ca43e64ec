-- One row per upload, the newest first. The groups of $pattern find the upload and the file's name in a log's path.
with exported as (
    select source_file, count(*) as usage_rows from usage_buckets group by source_file
),

logs as (
    select regexp_extract(source_file, $pattern, 1) as source, regexp_extract(source_file, $pattern, 2) as file, *
    from sources left join exported using (source_file)
),

named_rejects as (
    select regexp_extract(source_file, $pattern, 1) as source, regexp_extract(source_file, $pattern, 2) as file, *
    from rejects
),

refused as (
    select
        source,
        min_by({'file': file, 'line': source_line, 'reason': reason}, (file, source_line), $most_rejects) as rows
    from named_rejects
    group by source
)

select
    source,
    max(runs.started_at) as uploaded_at,
    list(logs order by file) as files,
    sum(logs.rejects)::bigint as rejects,
    coalesce(any_value(refused.rows), []) as first_rejects
from logs
join runs using (run_id)
left join refused using (source)
where source != ''
group by source
order by uploaded_at desc
