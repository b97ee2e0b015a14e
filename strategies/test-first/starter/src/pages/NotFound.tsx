import type { ReactNode } from "react";
import { Link } from "react-router";

export function NotFound(): ReactNode {
  return (
    <section className="empty">
      <h1>Page not found</h1>
      <p>The address may be mistyped, or the page may have moved.</p>
      <Link to="/" className="button">
        Back to the start
      </Link>
    </section>
  );
}
