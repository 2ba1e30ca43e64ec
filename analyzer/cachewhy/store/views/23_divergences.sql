-- One row per call whose cause is prefix_changed or breakpoint_misplaced. Without bodies the place is NULL.
select
    request_id, -- The call
    reference_request_id, -- The earlier call whose cached prefix it should have read
    template_id, -- The prompt template
    path, -- The first difference, in the request body as logged; for a removal, where the item stood
    char_offset, -- Code points from 0 in the string at that path; NULL for a structural change
    token_index, -- Estimate of the position in the whole prompt, scaled to the logged total
    read_tokens as fell_back_to_token, -- How far back the cache fell
    change, -- The kind of change, such as timestamp or tool_order
    was, -- The reference's text around the difference; NULL where no text is kept
    now, -- The call's text there
    caret -- Where the difference begins in `was` and `now`
from selected_calls
where cause in ('prefix_changed', 'breakpoint_misplaced')
