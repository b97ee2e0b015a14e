import { route } from "@/lib/api/route";

export const GET = route({}, async ({ user }) => user);
