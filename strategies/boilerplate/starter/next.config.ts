import type { NextConfig } from "next";

const config: NextConfig = {
  poweredByHeader: false,
  // Or Next.js writes its own instructions for coding agents into the project, and prompts them to upgrade it.
  agentRules: false,
  experimental: { agentUpgrade: false },
  // `npm run typecheck` does this, beside the build rather than inside it.
  typescript: { ignoreBuildErrors: true },
  // Always defined, so that a build without it drops Sentry as dead code.
  env: { NEXT_PUBLIC_SENTRY_DSN: process.env.NEXT_PUBLIC_SENTRY_DSN ?? "" },
  turbopack: { root: process.cwd() },
  outputFileTracingIncludes: { "/build-in-public": ["./.knowledge/**/*"] },
  headers: async () => [
    {
      source: "/:path*",
      headers: [
        { key: "X-Content-Type-Options", value: "nosniff" },
        { key: "X-Frame-Options", value: "DENY" },
        { key: "Referrer-Policy", value: "strict-origin-when-cross-origin" },
      ],
    },
  ],
};

export default config;
