import { SignIn } from "@clerk/nextjs";
import { redirect } from "next/navigation";
import { AuthProvider } from "@/components/auth-provider";
import { Button } from "@/components/ui/button";
import { Card } from "@/components/ui/card";
import { Input } from "@/components/ui/input";
import { missingForSignIn, usesTestIdentity } from "@/lib/auth";

export const metadata = { title: "Sign in" };

export default async function SignInPage() {
  if ((await missingForSignIn()).length > 0) redirect("/setup");
  return (
    <div className="page flex justify-center py-20">
      {(await usesTestIdentity()) ? (
        <Card className="w-full max-w-sm p-8">
          <h1 className="text-xl">Sign in as a test user</h1>
          <p className="mt-2 text-sm text-muted-foreground">Each name is an account of its own. A deployed app refuses this.</p>
          <form action="/api/test-identity" className="mt-6 space-y-4">
            <label className="grid gap-2 text-sm font-medium">
              Name
              <Input name="user" defaultValue="demo" required pattern="[\w\-]{1,64}" title="Letters, digits, - and _" />
            </label>
            <Button className="w-full">Sign in</Button>
          </form>
        </Card>
      ) : (
        <AuthProvider>
          <SignIn routing="hash" withSignUp />
        </AuthProvider>
      )}
    </div>
  );
}
