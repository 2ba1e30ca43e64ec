"""Starts the dashboard as a Streamlit process, private by default."""

import ipaddress
import os
import signal
import socket
import subprocess
import sys
import time
import tomllib
import webbrowser
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from cachewhy.errors import CachewhyError, ConfigError

UPLOAD_LIMIT_MB = 2048
_PROJECT_SECRETS = Path(".streamlit/secrets.toml")
_USER_SECRETS = Path("~/.streamlit/secrets.toml").expanduser()
_STOP_SECONDS = 5


def serve(db: Path, address: str, port: int, config: Path | None = None, samples: Path | None = None) -> None:
    """With `samples`, the app opens on that database, and uploads still go to `db`."""
    is_local = address == "localhost" or _is_loopback(address)
    needs_login = _needs_login(address, is_local)
    _check_free(address, port)
    environment = os.environ | {"CACHEWHY_DB": str(db.resolve())}
    environment |= {"CACHEWHY_CONFIG": str(config.resolve())} if config else {}
    environment |= {"CACHEWHY_LOGIN": "1"} if needs_login else {}
    environment |= {"CACHEWHY_SAMPLES": str(samples.resolve())} if samples else {}
    app = str(files("cachewhy_dashboard") / "app.py")
    command = [sys.executable, "-P", "-m", "streamlit", "run", app, *_streamlit_options(address, port, is_local)]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with subprocess.Popen(command, env=environment, stdout=sys.stderr) as server:
        try:
            _announce(server, "localhost" if address in ("0.0.0.0", "::") else address, address, port)
            if server.wait():
                raise CachewhyError("The dashboard stopped. Streamlit's messages above say why.")
        except KeyboardInterrupt:
            pass
        finally:
            _stop(server)


def _needs_login(address: str, is_local: bool) -> bool:
    """Whether Streamlit's login guards the app. Raises where the app would be open to the network."""
    has_password = bool(os.environ.get("CACHEWHY_PASSWORD"))
    # A proxy may publish a loopback address. The user's own file, though, may be meant for some other local app.
    needs_login = not has_password and (_has_login(_PROJECT_SECRETS) or (not is_local and _has_login(_USER_SECRETS)))
    if needs_login and not find_spec("authlib"):
        raise ConfigError('The login under [auth] in secrets.toml needs a library: pip install "streamlit[auth]".')
    if not (is_local or has_password or needs_login):
        raise ConfigError(
            f"Listening on {address} would show your prompts to the network. Set CACHEWHY_PASSWORD, or configure "
            "Streamlit's own login under [auth] in .streamlit/secrets.toml."
        )
    return needs_login


def _streamlit_options(address: str, port: int, is_local: bool) -> list[str]:
    options = {
        "server.address": address,
        "server.port": port,
        "server.headless": "true",
        "server.maxUploadSize": UPLOAD_LIMIT_MB,
        "server.fileWatcherType": "none",
        "browser.gatherUsageStats": "false",
        # With an address of its own, Streamlit does not ask an outside service for the public one.
        "browser.serverAddress": address if is_local else socket.gethostname(),
        "client.showErrorDetails": "full" if is_local else "type",
        "client.disableDataExport": "true",  # the grid's own CSV would let a spreadsheet run log text
        "logger.hideWelcomeMessage": "true",
    }
    arguments = [f"--{name}={value}" for name, value in options.items()]
    if is_local:  # refuses DNS rebinding
        arguments += [f"--server.allowedHosts={host}" for host in {"localhost", "127.0.0.1", address}]
    return arguments


def _stop(server: "subprocess.Popen[bytes]") -> None:
    """Ask the server to stop, and then kill it: Streamlit may wait for ever for a browser's connections to end."""
    server.terminate()
    try:
        server.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        server.kill()


def _check_free(address: str, port: int) -> None:
    try:
        socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise ConfigError(f"Cannot listen on {address}, port {port}: {reason}. Choose another with --port.") from None


def _is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True


def _announce(server: "subprocess.Popen[bytes]", host: str, address: str, port: int) -> None:
    while server.poll() is None and not _is_listening(host, port):
        time.sleep(0.1)
    if server.poll() is None:
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        print(f"The dashboard is at {url} (listening on {address}). Stop it with Ctrl-C.", file=sys.stderr)
        has_screen = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if sys.stderr.isatty() and has_screen:
            webbrowser.open(url)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _has_login(secrets: Path) -> bool:
    try:
        return secrets.exists() and "auth" in tomllib.loads(secrets.read_text("utf-8"))
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {secrets}: {error}. Mend it, as it may set up a login.") from None
