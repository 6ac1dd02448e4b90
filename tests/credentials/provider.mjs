// An authorization server on oidc-provider that rotates refresh tokens and exchanges access tokens.
// `POST /sign-in/USER` stands in for the browser, and gives a refresh token.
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
      redirect_uris: ["http://127.0.0.1/unused"],
    },
  ],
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
  const accountId = /^\/sign-in\/(\w+)$/.exec(context.path)?.[1];
  if (!accountId) return next();
  const grant = new provider.Grant({ accountId, clientId: "callsign" });
  grant.addOIDCScope(scope);
  const [grantId, client] = [await grant.save(), await provider.Client.find("callsign")];
  context.body = await new provider.RefreshToken({ accountId, grantId, client, scope, gty: "authorization_code" }).save();
}

provider.registerGrantType(EXCHANGE, exchange, ["subject_token", "subject_token_type"]);
provider.use(signIn);
provider.listen(port, "127.0.0.1");
