// An authorization server on oidc-provider that rotates refresh tokens and exchanges access tokens.
// Whoever comes to sign in is `ada`, and consents.
import { createRequire } from "node:module";
import process from "node:process";

const { default: Provider, errors } = createRequire(import.meta.url)("oidc-provider");

const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const scope = "openid offline_access";
const port = Number(process.argv[2]);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    {
      client_id: "callsign",
      client_secret: "a secret: +/%",
      grant_types: ["authorization_code", "refresh_token", EXCHANGE],
      redirect_uris: ["http://127.0.0.1/callback"],
    },
  ],
  features: { devInteractions: { enabled: false } },
  rotateRefreshToken: true,
});

/** @param {any} context */
async function exchange(context) {
  const { client, params } = context.oidc;
  const subject = await provider.AccessToken.find(params.subject_token);
  if (!subject || params.subject_token_type !== ACCESS_TOKEN) throw new errors.InvalidRequest("bad subject token");
  const token = new provider.AccessToken({ accountId: subject.accountId, grantId: subject.grantId, client, scope });
  const access_token = await token.save();
  context.body = { access_token, issued_token_type: ACCESS_TOKEN, token_type: "Bearer", expires_in: token.expiration };
}

/**
 * @param {any} context
 * @param {() => Promise<void>} next
 */
async function signIn(context, next) {
  if (!context.path.startsWith("/interaction/")) return next();
  const grant = new provider.Grant({ accountId: "ada", clientId: "callsign" });
  grant.addOIDCScope(scope);
  const result = { login: { accountId: "ada" }, consent: { grantId: await grant.save() } };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
}

provider.registerGrantType(EXCHANGE, exchange, ["subject_token", "subject_token_type"]);
provider.use(signIn);
provider.listen(port, "127.0.0.1");
