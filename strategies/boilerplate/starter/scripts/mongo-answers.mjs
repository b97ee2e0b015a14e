// Exits 0 if something listens where the acceptance tests look for MongoDB. Needs no installed package.
import { connect } from "node:net";

const { hostname, port } = new URL(process.env.TEST_MONGODB_URI || "mongodb://127.0.0.1");
connect({ host: hostname, port: Number(port || 27017), timeout: 5000 })
  .on("connect", () => process.exit(0))
  .on("error", () => process.exit(1))
  .on("timeout", () => process.exit(1));
