import type { ReactNode } from "react";
import { Link, NavLink, Outlet } from "react-router";

export function Layout(): ReactNode {
  return (
    <>
      <header className="site-header">
        <div className="container row spread">
          <Link to="/" className="brand">
            <img src="/icon.svg" alt="" width="28" height="28" />
            Groundwork
          </Link>
          <nav className="row" aria-label="Main">
            <NavLink to="/app">App</NavLink>
          </nav>
        </div>
      </header>
      <main className="container">
        <Outlet />
      </main>
    </>
  );
}
