import { readFileSync } from 'node:fs';
import { until } from '../../support/until';
import { confirm, press, shows, signIn } from './browser';

const HOSTILE = '<img src=x class=planted>';

/** The first attempt of trial 1 fails, and trial 3 runs until it is stopped. */
const COMMAND = String.raw`cd "$MERV_OUTPUT_DIR"; echo "attempt $MERV_ATTEMPT"
  [ "$MERV_TRIAL" != 3 ] || sleep 600
  for step in 10 20 30; do echo "{\"step\": $step, \"loss\": $((LOSS * 30 / step)), \"$TAG\": 1}"; done >metrics.jsonl
  echo "model $LOSS" >'a model'
  [ "$MERV_TRIAL $MERV_ATTEMPT" != '1 1' ] || { echo "$TAG" >&2; exit 7; }`;

export function testTaskPages(started: () => { world; browser }) {
  test.concurrent("an operator sorts and compares a task's trials, reads one's attempts and files, cancels and resumes", async () => {
    const { world, browser } = started();
    const agent = await world.agent({ settings: { price_usd_per_hour: 3 } });
    const { task_id } = await agent.call('task.submit', {
      name: HOSTILE,
      instance_type: 'local',
      budget_usd: 50,
      command: COMMAND,
      matrix: { TAG: [HOSTILE], LOSS: [10, 9, 100, 1] },
    });
    const { page, complaints } = await signIn(browser, world, 'tasks');
    await shows(page, `tr:has-text("${task_id}")`, 'of a $50.00 budget');
    await page.locator(`a[href$="${task_id}"]`).press('Enter');
    await shows(page, '#stats:has-text("2 of 4")', '1 failed, 1 running');
    await shows(page, '#failures:has-text("1 trial failed: exit code 7") pre', HOSTILE);
    expect(await page.locator('#stats > div:has(.meter)').textContent()).toMatch(
      /^Cost<?\$0\.\d\dof a \$50.00 budget$/,
    );

    const sortByLoss = async (order: string) => {
      await page.locator('#trials th').getByRole('link', { name: 'loss', exact: true }).press('Enter');
      await shows(page, `th[aria-sort=${order}]`, 'loss');
      return page.locator('#trials tbody a').allTextContents();
    };
    expect(await sortByLoss('ascending')).toEqual(['Trial 1', 'Trial 0', 'Trial 2', 'Trial 3']);
    expect(await sortByLoss('descending')).toEqual(['Trial 2', 'Trial 0', 'Trial 1', 'Trial 3']);
    const chart = page.locator('figure', { hasText: 'loss by step' });
    const legend = () => chart.locator('figcaption span').allTextContents();
    expect(await legend()).toEqual(['Trial 2 (LOSS=100) 100', 'Trial 0 (LOSS=10) 10', 'Trial 1 (LOSS=9) 9']);
    expect(await chart.getByRole('img').getAttribute('aria-label')).toBe('loss by step, from 9 to 300');
    await page.getByLabel('Trials to compare').fill(' 0-1, 77');
    await press(page, 'Compare');
    await page.waitForURL(/sort=-loss&compare=/);
    await until(async () => expect(await legend()).toEqual(['Trial 0 (LOSS=10) 10', 'Trial 1 (LOSS=9) 9']));

    await press(page, `Cancel task ${task_id}`);
    await confirm(page);
    await shows(page, '#heading', 'Cancelled');
    await page.getByLabel('New budget').fill('lots');
    await press(page, 'Resume');
    await shows(page, '.problem', 'New budget (USD):');
    await page.getByLabel('New budget').fill('$1,000');
    await press(page, 'Resume');
    await shows(page, '#stats:has-text("$1,000.00 budget")', '3 of 4');

    await page.getByRole('link', { name: 'Trial 1', exact: true }).press('Enter');
    const stdout = page.getByRole('log', { name: 'stdout' });
    await until(async () => expect(await stdout.textContent()).toBe('attempt 2\n'));
    await page.locator('#attempts tr:has-text("Exit code 7") a.strong').press('Enter');
    await until(async () => expect(await stdout.textContent()).toBe('attempt 1\n'));
    expect(await legend()).toEqual(['Trial 1: 9']);
    const [file] = await Promise.all([
      page.waitForEvent('download'),
      page.getByRole('link', { name: 'a model' }).click(),
    ]);
    expect([file.suggestedFilename(), readFileSync(await file.path(), 'utf8')]).toEqual(['a model', 'model 9\n']);

    await page.goto(`tasks/${task_id}/trials/3`);
    await press(page, 'Cancel trial 3');
    await confirm(page);
    await shows(page, '#heading', 'Resume trial');

    await page.setViewportSize({ width: 360, height: 740 });
    for (const path of ['tasks', `tasks/${task_id}/trials/1`, `tasks/${task_id}`]) {
      await page.goto(path);
      expect(await page.locator('main').textContent()).toContain(HOSTILE);
      expect([path, await page.locator('.planted').count()]).toEqual([path, 0]);
      expect([path, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([path, 360]);
    }
    await page.getByText('Sort by').click();
    await page.getByRole('link', { name: 'LOSS', exact: true }).click();
    await until(async () => expect(await page.locator('#trials tbody a').first().textContent()).toBe('Trial 3'));
    expect(complaints).toEqual([]);
  }, 240_000);
}
