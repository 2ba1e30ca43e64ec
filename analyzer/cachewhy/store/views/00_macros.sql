create or replace macro input_cost(prompt, read, write, long_write, input_price, read_price, write_price, long_write_price) as (
    (prompt - coalesce(read, 0) - coalesce(write, 0)) * input_price
    + coalesce(read, 0) * read_price
    + (coalesce(write, 0) - coalesce(long_write, 0)) * write_price
    + coalesce(long_write, 0) * long_write_price
) / 1e6;

create or replace macro list_cost(call) as
input_cost(
    call.prompt_tokens, call.read_tokens, call.write_tokens, call.long_write_tokens,
    call.input_price, call.read_price, call.write_price, call.long_write_price
)
+ coalesce(call.output_tokens, 0) * call.output_price / 1e6
+ coalesce(call.web_searches * call.search_price / 1e3, 0) + coalesce(call.other_usd, 0);

-- A call that was billed below its list price saves less too.
create or replace macro billed_share(billed_usd, list_usd) as coalesce(billed_usd / nullif(list_usd, 0), 1);

-- A request writes its long-lived tokens first, so the last `tokens` of its write are the short-lived ones.
create or replace macro write_cost(tokens, write, long_write, write_price, long_write_price) as (
    tokens * write_price + greatest(0, tokens - write + coalesce(long_write, 0)) * (long_write_price - write_price)
) / 1e6;

create or replace macro hit_ratio(read, prompt) as sum(read) / nullif(sum(prompt) filter (read is not null), 0);

create or replace macro request_hit_rate(read) as avg((read > 0)::integer);

-- NULL for a stray time, so that it moves no period, start or pace.
create or replace macro usual_time(started_at, flags) as case when flags & 4096 = 0 then started_at end;

-- Without a saving, a call that was judged and priced had nothing to avoid.
create or replace macro avoidable_cost(saving_usd, cause, input_cost_usd) as
coalesce(saving_usd, case when cause != 'unknown' and input_cost_usd is not null then 0 end);

-- Whether a call may have lost more than its avoidable dollars show.
create or replace macro is_unexplained(avoidable_usd, cause, has_body) as
avoidable_usd is null or not has_body or cause in ('provider_miss', 'unknown');

create or replace macro utc_day(moment) as make_timestamp(epoch_us(moment))::date;

-- In seconds since 1970. Steps are counted from 5 January of that year, so that weeks begin on a Monday.
create or replace macro step_start(moment, seconds) as floor((epoch(moment) - 345600) / seconds)::bigint * seconds + 345600;
