import { PUBLISHED } from '../../../api/dispatch/schemas';
import { INSTRUCTIONS } from '../../../api/mcp/server';
import { MCP_TOOLS } from '../../../api/mcp/tool-list';
import { countTokens } from '../../support/tokens';

describe("MCP's list", () => {
  test('costs an agent under 5,000 tokens, instructions included', () => {
    expect(countTokens(JSON.stringify(MCP_TOOLS.agent) + INSTRUCTIONS)).toBeLessThan(5000);
  });

  test('names no tool with a dot, and marks what reads and what destroys', () => {
    const text = JSON.stringify(MCP_TOOLS.admin) + INSTRUCTIONS;
    expect(PUBLISHED.filter(({ name }) => text.includes(name))).toEqual([]);
    const annotations = Object.fromEntries(MCP_TOOLS.agent.map((tool) => [tool.name, tool.annotations]));
    expect(annotations).toMatchObject({
      sandbox_list: { readOnlyHint: true },
      sandbox_extend: { destructiveHint: false },
      sandbox_release: { destructiveHint: true },
    });
  });
});
