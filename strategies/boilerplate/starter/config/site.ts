export const site = {
  name: "Groundwork",
  tagline: "A quiet place for what you want to remember",
  description: "Write a note in seconds and find it on any device. Free to start, with room to grow.",
};

/** The signed-in navigation. */
export const appLinks = [
  { href: "/dashboard", label: "Dashboard" },
  { href: "/billing", label: "Billing" },
];

export const publicLinks = [
  { href: "/pricing", label: "Pricing" },
  { href: "/build-in-public", label: "Build log" },
];
