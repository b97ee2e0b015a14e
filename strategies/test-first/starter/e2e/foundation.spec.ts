import { expect, test } from "./fixtures.js";

test("[BASE-1] the home page opens", async ({ page }) => {
  await page.goto("/");
  await expect(page.getByRole("heading", { level: 1 })).toBeVisible();
  await expect(page).toHaveTitle(/\S/);
});

test("[BASE-2] the app reports its health", async ({ request }) => {
  const response = await request.get("/api/health");
  expect([response.status(), await response.json()]).toEqual([200, { status: "ok" }]);
});

test("[BASE-3] an unknown page leads home", async ({ page }) => {
  await page.goto("/no/such/page");
  await expect(page.getByRole("heading", { name: "Page not found" })).toBeVisible();
  await page.getByRole("link", { name: "Back to the start" }).click();
  await expect(page).toHaveURL("/");
});

test("[BASE-4] an unknown API route answers in JSON", async ({ request }) => {
  const response = await request.get("/api/no-such-route");
  expect([response.status(), await response.json()]).toEqual([404, { error: "Not found." }]);
});
