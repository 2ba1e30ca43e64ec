-- Users query the views. Times in these tables are seconds since 1970.
create schema internal;

create table internal.state (
    format_version integer not null,
    views_hash varchar,
    settings_hash varchar,
    newest_at double,
    next_call_no bigint not null,
    pruned_before double,
    text_pruned_before double
);
insert into internal.state (format_version, next_call_no) values (0, 1);

create table internal.calls (
    call_no bigint,
    request_id varchar,
    template_id varchar,
    started_at double,
    duration_ms double,
    first_token_ms double,
    provider varchar,
    model varchar,
    tier varchar,
    flags bigint,
    prompt_tokens bigint,
    read_tokens bigint,
    write_tokens bigint,
    long_write_tokens bigint,
    output_tokens bigint,
    billed_usd double,
    web_searches bigint,
    other_passes varchar,
    diagnostic varchar,
    label varchar,
    conversation varchar,
    scope varchar,
    api_key varchar,
    service varchar,
    tags varchar,
    source_file varchar,
    source_line bigint,
    format varchar,
    -- The prompt: see analyzer/cachewhy/prompts/layout.py
    dialect varchar,
    blocks blob using compression zstd,
    layout blob using compression zstd,
    tool_blocks bigint,
    head_blocks bigint,
    settings varchar,
    retention varchar,
    wording ubigint,
    variant ubigint,
    opening ubigint,
    cached_prefix ubigint,
    last_block ubigint,
    has_text boolean,
    -- USD per million tokens
    input_price double,
    read_price double,
    write_price double,
    long_write_price double,
    output_price double,
    search_price double,
    is_price_estimated boolean,
    other_usd double,
    -- The verdict
    cause varchar,
    reference_request_id varchar,
    lost_tokens bigint,
    idle_seconds double,
    predicted_read_tokens bigint,
    is_read_unexplained boolean,
    is_inferred boolean,
    is_expected boolean,
    is_in_head boolean,
    hit_blocks bigint,
    shared_blocks bigint,
    unshared_tail_blocks bigint,
    dropped_tokens bigint,
    detail varchar,
    path varchar,
    change varchar,
    was varchar using compression zstd,
    now varchar using compression zstd,
    char_offset bigint,
    caret bigint,
    token_index bigint,
    unread_tokens bigint,
    expires_at double,
    streak_kind varchar,
    streak_no bigint
);

-- Records that a fuller one from another log replaced. They come back if that log is pruned.
create table internal.displaced as select * from internal.calls limit 0;

-- Block text: see analyzer/cachewhy/prompts/pages.py
create table internal.pages (page_id ubigint, data blob using compression uncompressed);
create table internal.blocks (block_id ubigint, page_id ubigint);

create table internal.templates (
    template_id varchar,
    name varchar,
    basis varchar,
    phrases blob,
    has_instructions boolean,
    has_slot boolean
);
create table internal.template_aliases (alias_id varchar, template_id varchar);

create table internal.versions (
    call_no bigint,
    is_changing boolean,
    path varchar,
    change varchar,
    was varchar,
    now varchar
);

-- What each fix of a cause would have changed, per call
create table internal.savings (
    call_no bigint,
    template_id varchar,
    started_at double,
    cause varchar,
    fix varchar,
    is_affected boolean,
    lost_tokens bigint,
    saving_usd double
);

create table internal.findings (
    finding_id varchar,
    template_id varchar,
    cause varchar,
    fix_name varchar,
    status varchar,
    first_at double,
    counted_until double,
    pace double,
    is_inferred boolean,
    achieved_usd double,
    example_call_no bigint,
    summary varchar,
    fix varchar,
    fix_before varchar,
    fix_after varchar
);

create table internal.buckets (
    started_at double,
    ended_at double,
    provider varchar,
    model varchar,
    requests bigint,
    prompt_tokens bigint,
    read_tokens bigint,
    write_tokens bigint,
    long_write_tokens bigint,
    output_tokens bigint,
    tier varchar,
    flags bigint,
    web_searches bigint,
    context_tokens bigint,
    api_key varchar,
    scope varchar,
    source_line bigint,
    source_file varchar,
    format varchar,
    input_price double,
    read_price double,
    write_price double,
    long_write_price double,
    output_price double,
    search_price double,
    is_price_estimated boolean,
    other_usd double,
    run_id bigint,
    is_superseded boolean
);

create table internal.logs (
    source_file varchar,
    stored_in varchar,
    format varchar,
    records bigint,
    failed_calls bigint,
    replayed_responses bigint,
    notes varchar[],
    run_id bigint
);
create table internal.bookmarks (
    name varchar,
    size bigint,
    modified_ns bigint,
    resume_offset bigint,
    resume_line bigint,
    seam varchar
);
create table internal.rejects (source_file varchar, source_line bigint, reason varchar);

create table internal.runs (
    run_id bigint,
    started_at double,
    seconds double,
    paths varchar[],
    files_read bigint,
    files_skipped bigint,
    new_requests bigint,
    duplicates bigint,
    rejects bigint,
    version varchar
);

-- What the webhook has been told, or is still to be told
create table internal.alerts (
    subject varchar,
    is_problem boolean,
    run_id bigint,
    payload varchar,
    is_delivered boolean
);
create table internal.feeds (feed varchar, last_new_at double);
