import type { ReactNode } from "react";
import type { Health } from "../../shared/health.js";
import { useApi } from "../api.js";

export function Home(): ReactNode {
  const { data, error } = useApi<Health>("/health");
  return (
    <div className="stack">
      <div className="row spread">
        <h1>Your app</h1>
        {!error && (
          <span className="badge" role="status">
            {data ? "Database connected" : "Connecting…"}
          </span>
        )}
      </div>
      {error && (
        <p className="alert" role="alert">
          {error}
        </p>
      )}
      <section className="empty">
        <h2>Nothing here yet</h2>
        <p>The first feature replaces this page.</p>
      </section>
    </div>
  );
}
