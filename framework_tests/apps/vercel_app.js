// Calls with the Vercel AI SDK whose tools come in a changing order, or whose cache expires between questions.

import { readFileSync } from 'node:fs';
import { createAnthropic } from '@ai-sdk/anthropic';
import { generateText, stepCountIs, tool } from 'ai';
import { z } from 'zod';

const { instructions, fault, is_fixed: isFixed, visits } = JSON.parse(readFileSync('script.json', 'utf8'));
const anthropic = createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` });
const names = ['find_order', 'find_invoice', 'refund', 'reship', 'cancel', 'escalate'];
const cacheControl = fault === 'pauses' && isFixed ? { type: 'ephemeral', ttl: '1h' } : { type: 'ephemeral' };

function orderTool(name) {
  const execute = async ({ order }) => `Order ${order} is with the carrier.`;
  return [name, tool({ description: name, inputSchema: z.object({ order: z.string() }), execute })];
}

// The numbers 0 to 719 each give another order of six names.
function reordered(number) {
  const left = [...names];
  return names.map(() => {
    const place = number % left.length;
    number = Math.floor(number / left.length);
    return left.splice(place, 1)[0];
  });
}

for (const [number, visit] of visits.entries()) {
  const began = performance.now();
  Date.now = () => Math.round(1000 * visit.at + performance.now() - began);
  await generateText({
    model: anthropic('claude-sonnet-4-6'),
    instructions: [{ role: 'system', content: instructions, providerOptions: { anthropic: { cacheControl } } }],
    prompt: visit.question,
    tools: Object.fromEntries((fault === 'tool-order' ? reordered(number) : names).map(orderTool)),
    stopWhen: stepCountIs(2),
    ...(fault === 'tool-order' && isFixed ? { toolOrder: [] } : {}),
  });
}
