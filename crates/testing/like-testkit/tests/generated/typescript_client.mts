// Calls the service through types that openapi-typescript has just generated.

import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./likes.js";

const likes = createClient<paths>({
  baseUrl: process.env.LIKES_URL,
  headers: { Authorization: `Bearer ${process.env.LIKES_TOKEN}` },
});
// Not those of the Python test, which runs on the same installation.
const [big, odd] = ["9007199254740995", "b/a, 赞+%"];
const EDGE = "/v1/items/{kind}/{item}/{action}/{user}";
const post = { kind: "post", item: big, action: "like" };
const path = { ...post, user: "7" };

const written = await likes.PUT(EDGE, { params: { path } });
assert.deepEqual(written.data, { active: true, changed: true, count: 1 });
const late = await likes.DELETE(EDGE, { params: { path, query: { at: "2020-01-01T00:00:00+02:00" } } });
assert.equal(late.data?.active, true);
for (const changed of [true, false]) {
  const seen = await likes.POST("/v1/items/{kind}/{item}/{action}", {
    params: { path: { ...post, action: "view" }, header: { "Idempotency-Key": "k" } },
  });
  assert.deepEqual(seen.data, { changed, count: 1 });
}

const writes = [
  { kind: "tag", item: odd, action: "like", user: 7, active: true },
  { ...post, user: "8", active: true },
  { ...post, item: "first", user: "8", active: true },
];
const batch = await likes.POST("/v1/batch", { body: { writes } });
const results = batch.data?.results.map((result) => ("error" in result ? result.error.field : result.count));
assert.deepEqual(results, [1, 2, "writes[2].item"]);

const page = await likes.GET("/v1/items/{kind}", {
  params: { path: { kind: "tag" }, query: { ids: [odd, "other"], user: "7" } },
});
assert.deepEqual(page.data?.items.map((item) => [item.id, item.active?.like]), [[odd, true], ["other", false]]);

const users: string[] = [];
let cursor: string | undefined;
do {
  const { data } = await likes.GET("/v1/items/{kind}/{item}/{action}", {
    params: { path: post, query: { limit: 1, cursor } },
  });
  assert(data);
  users.push(...data.entries.map((entry) => entry.user));
  cursor = data.next ?? undefined;
} while (cursor);
assert.deepEqual(users, ["8", "7"]);

const job = await likes.POST("/v1/jobs", { body: { type: "erase_items", kind: "post", items: [1] } });
assert.equal(job.data?.state, "running");
const verified = await likes.POST("/v1/verify", { body: { action: "tag.like" } });
assert.deepEqual(verified.data?.differences, []);

// @ts-expect-error: the types know that a lookup needs its items.
const refused = await likes.POST("/v1/lookup", { body: { user: "7" } });
assert.equal(refused.error?.status, 400);
console.log("passed");
