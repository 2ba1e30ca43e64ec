"""An OpenID provider on loopback that signs in whoever comes."""

import json
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey
from loopback import serving

CLIENT = "cachewhy"


class Provider:
    def __init__(self):
        self.address, self.signs_rightly, self.tokens_issued = None, True, 0
        self._key, self._other_key = (RSAKey.generate_key(2048, {"kid": "only"}) for _ in range(2))
        self._nonces = {}  # by the code that was handed out

    @property
    def secrets(self):
        return f"""[auth]
redirect_uri = "http://127.0.0.1:{{port}}/oauth2callback"
cookie_secret = "a secret that signs the cookies of one test"
client_id = "{CLIENT}"
client_secret = "not checked"
server_metadata_url = "{self.address}/metadata"
"""

    def answer(self, path, sent):
        asked = urlsplit(path)
        if asked.path == "/authorize":
            query, code = dict(parse_qsl(asked.query)), f"code-{len(self._nonces)}"
            self._nonces[code] = query["nonce"]
            return (
                302,
                {"Location": f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"},
                [],
            )
        if asked.path == "/token":
            body = self._tokens(self._nonces[sent["code"]])
        elif asked.path == "/keys":
            body = {"keys": [self._key.as_dict(private=False)]}
        else:
            paths = {
                "issuer": "",
                "authorization_endpoint": "/authorize",
                "token_endpoint": "/token",
                "jwks_uri": "/keys",
            }
            body = {name: self.address + path for name, path in paths.items()}
        return 200, {"Content-Type": "application/json"}, [json.dumps(body).encode()]

    def _tokens(self, nonce):
        self.tokens_issued += 1
        now = int(time.time())
        claims = {"iss": self.address, "aud": CLIENT, "sub": "visitor", "nonce": nonce, "iat": now, "exp": now + 600}
        signed = jwt.encode(
            {"alg": "RS256", "kid": "only"}, claims, self._key if self.signs_rightly else self._other_key
        )
        return {"access_token": "unused", "token_type": "Bearer", "id_token": signed}


@contextmanager
def identity_provider():
    provider = Provider()
    with serving(provider.answer) as provider.address:
        yield provider
