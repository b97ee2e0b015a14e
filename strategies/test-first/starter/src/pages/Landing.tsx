import type { ReactNode } from "react";
import { Link } from "react-router";
import "./Landing.css";

const glimpse = ["The home page opens", "The app reports its health", "An unknown page leads home"];

const benefits = [
  { title: "Written down first", text: "Each behaviour gets an id and a few plain sentences before any code exists." },
  { title: "Proved in a browser", text: "A behaviour counts only when a test with its id runs, asserts and passes." },
  { title: "Postgres throughout", text: "It is embedded while you build, and one variable away in production." },
];

export function Landing(): ReactNode {
  return (
    <>
      <section className="hero">
        <div className="stack">
          <h1>
            Say what it does. <em>Then prove it.</em>
          </h1>
          <p className="lead">A starting point for an app whose specification is its test suite.</p>
          <div className="row">
            <Link to="/app" className="button primary large">
              Open the app
            </Link>
          </div>
        </div>
        <div className="glimpse">
          <div className="card stack">
            <h2>Foundation</h2>
            <ul className="list">
              {glimpse.map((title, index) => (
                <li key={title} className="row spread">
                  {title}
                  <span className="badge">BASE-{index + 1}</span>
                </li>
              ))}
            </ul>
          </div>
        </div>
      </section>
      <section className="grid" aria-label="Benefits">
        {benefits.map(({ title, text }) => (
          <div key={title} className="benefit">
            <h2>{title}</h2>
            <p className="muted">{text}</p>
          </div>
        ))}
      </section>
    </>
  );
}
