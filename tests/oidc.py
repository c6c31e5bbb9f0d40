"""An OpenID Connect provider on loopback, which signs in whoever the test says is there."""

import hashlib
import secrets
import threading
import time
from base64 import urlsafe_b64encode
from urllib.parse import unquote, urlencode

import pytest
from flask import Flask, redirect, request
from joserfc import jwt
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server

CLIENT_ID, CLIENT_SECRET = "loadtree", "$not-a-variable"


class Provider:
    def __init__(self):
        self.key, self.grants = RSAKey.generate_key(2048, {"kid": "only"}), {}
        app = Flask("provider")
        app.get("/.well-known/openid-configuration")(self.describe)
        app.get("/keys")(self.keys)
        app.get("/authorize")(self.authorize)
        app.post("/token")(self.token)
        app.get("/userinfo")(self.userinfo)
        self.server = make_server("127.0.0.1", 0, app, threaded=True)
        self.issuer = f"http://127.0.0.1:{self.server.server_port}"
        self.is_there()

    def is_there(self, on_request=None, signed_with=None, **claims):
        """`claims` go into the ID token, over the right ones. `on_request` is only in userinfo."""
        self.claims, self.on_request = {"sub": "subject-1"} | claims, on_request or {}
        self.signing_key = signed_with or self.key

    def describe(self):
        return {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "userinfo_endpoint": f"{self.issuer}/userinfo",
            "jwks_uri": f"{self.issuer}/keys",
            "id_token_signing_alg_values_supported": ["RS256"],
        }

    def keys(self):
        return {"keys": [self.key.as_dict(private=False)]}

    def authorize(self):
        asked, code = request.args, secrets.token_hex(8)
        self.grants[code] = asked
        answer = urlencode({"code": code, "state": asked["state"]})
        return redirect(f"{asked['redirect_uri']}?{answer}")

    def token(self):
        sent, client = request.form, request.authorization
        if (client.username, unquote(client.password)) != (CLIENT_ID, CLIENT_SECRET):
            return {"error": "invalid_client"}, 401
        asked = self.grants.pop(sent.get("code"), None)
        digest = hashlib.sha256(sent["code_verifier"].encode()).digest()
        proof = sent["redirect_uri"], urlsafe_b64encode(digest).decode().rstrip("=")
        if not asked or proof != (asked["redirect_uri"], asked["code_challenge"]):
            return {"error": "invalid_grant"}, 400
        now = int(time.time())
        right = {"iss": self.issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 300}
        claims = right | {"nonce": asked["nonce"]} | self.claims
        signed = jwt.encode({"alg": "RS256", "kid": "only"}, claims, self.signing_key)
        return {"access_token": secrets.token_hex(8), "token_type": "Bearer", "id_token": signed}

    def userinfo(self):
        return {"sub": self.claims["sub"]} | self.on_request


@pytest.fixture(scope="session")
def provider():
    running = Provider()
    threading.Thread(target=running.server.serve_forever, daemon=True).start()
    yield running
    running.server.shutdown()
