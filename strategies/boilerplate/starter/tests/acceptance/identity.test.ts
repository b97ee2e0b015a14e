import { createSign, generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { expect, inject, test } from "vitest";
import { newUser, visitor } from "@/tests/support/client";
import { freePort, startServer } from "@/tests/support/server";

test("a browser signs in and out with the test identity", async () => {
  const { headers } = await visitor().request("/api/test-identity?user=ada&next=//elsewhere.example");
  expect(headers.get("location")).toBe("/dashboard");

  const ada = visitor({ Cookie: headers.getSetCookie()[0].split(";")[0] });
  expect((await ada.api("GET", "/api/account")).data).toMatchObject({ id: "test_ada", plan: "free" });
  expect((await ada.request("/api/test-identity")).headers.getSetCookie()[0]).toMatch(/^test-user=;/);
});

test("deployed with no keys: public pages work, the test identity is refused, and the rest names what is missing", async ({ onTestFinished }) => {
  const { url, stop } = await startServer({ VERCEL: "1", TEST_IDENTITY: "1" });
  onTestFinished(stop);
  const user = newUser(url);

  for (const path of ["/", "/pricing", "/build-in-public", "/api/health"]) expect((await user.page(path)).status, path).toBe(200);
  expect((await user.request("/api/test-identity?user=ada")).status).toBe(404);
  expect((await user.page("/dashboard")).location).toBe("/setup");
  expect((await user.page("/setup")).html).toMatch(/CLERK_SECRET_KEY.*MONGODB_URI/);
  expect(await user.api("GET", "/api/account")).toMatchObject({ status: 503, error: { message: expect.stringContaining("CLERK_SECRET_KEY") } });
});

test("with Clerk's keys, only a session that Clerk signed counts", async ({ onTestFinished }) => {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  // A stand-in for the one Clerk call that the server makes: the keys that sign sessions.
  const keys = [{ ...publicKey.export({ format: "jwk" }), kid: "local", alg: "RS256", use: "sig" }];
  const port = await freePort();
  const clerk = createServer((_, response) => response.end(JSON.stringify({ keys }))).listen(port, "127.0.0.1");
  onTestFinished(() => void clerk.close());
  const { url, stop } = await startServer({
    TEST_IDENTITY: "1",
    MONGODB_URI: inject("databaseUri"),
    NEXT_PUBLIC_CLERK_PUBLISHABLE_KEY: `pk_live_${btoa("clerk.localhost$")}`,
    CLERK_SECRET_KEY: "sk_live_none",
    CLERK_API_URL: `http://127.0.0.1:${port}`,
  });
  onTestFinished(stop);
  const now = Math.floor(Date.now() / 1000);
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");
  // `cat` is Clerk's mark for a session token.
  const header = encode({ alg: "RS256", typ: "JWT", kid: "local", cat: "cl_B7d4PD111AAA" });
  const claims = (sub: string) => `${header}.${encode({ sub, sid: "sess_1", iat: now, nbf: now, exp: now + 600 })}`;
  const signature = createSign("RSA-SHA256").update(claims("user_1")).sign(privateKey, "base64url");
  const bearer = (sub: string) => visitor({ Authorization: `Bearer ${claims(sub)}.${signature}` }, url);

  expect((await bearer("user_1").api("GET", "/api/account")).data).toMatchObject({ id: "user_1" });
  expect((await bearer("user_1").page("/dashboard")).status).toBe(200);
  expect((await bearer("user_2").api("GET", "/api/account")).status).toBe(401);
  expect((await newUser(url).api("GET", "/api/account")).status).toBe(401);
  expect((await newUser(url).page("/sign-in")).status).toBe(200);
});
