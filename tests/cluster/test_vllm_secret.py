"""The server's secret, with a real web server on loopback. test_vllm.py has it with vLLM behind it."""

import socket
import threading
from contextlib import ExitStack

import pytest
import requests
import uvicorn

from rlvr_entropy.errors import InputError
from rlvr_entropy.training import vllm_server
from rlvr_entropy.training.adapter.vllm_secret import VARIABLE, RequireSecret, send_secret_to

SECRET = "0123456789abcdef" * 2


async def echo_authorization(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": dict(scope["headers"]).get(b"authorization", b"")})


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv(VARIABLE, SECRET)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(requests.Session, "prepare_request", requests.Session.prepare_request)  # to undo ours
    with ExitStack() as stack:

        def serve(app):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield serve


@pytest.fixture
def start(monkeypatch):
    """Runs the command, and returns its status or the words that it would start vLLM with."""
    started = []
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(vllm_server, "require_vllm", lambda: None)
    monkeypatch.setattr("os.execve", lambda _, command, __: started.append(command))
    return lambda *words: vllm_server.main(["math", *words]) or started[-1]


def test_every_route_needs_the_secret_and_only_that_server_gets_it(serve):
    ours, other = serve(RequireSecret(echo_authorization)), serve(echo_authorization)
    routes = [f"{ours}/{route}" for route in ("health", "update_weights", "v1/load_lora_adapter")]
    for headers in ({}, {"Authorization": f"Bearer {SECRET[:-1]}"}, {"Authorization": "Bearer é"}):
        assert [requests.post(route, headers=headers).status_code for route in routes] == [401] * 3

    send_secret_to(ours)
    assert [requests.post(route).status_code for route in routes] == [200] * 3
    assert requests.Session().get(routes[0]).status_code == 200
    assert requests.get(other).text == ""


def test_beyond_loopback_no_server_starts_without_a_secret(start, monkeypatch, capsys):
    assert start("--host", "0.0.0.0") == 2 and VARIABLE in capsys.readouterr().err
    assert start("--", "--host", "0.0.0.0")[-2:] == ["--host", "127.0.0.1"]

    monkeypatch.setenv(VARIABLE, SECRET)
    command = start("--host", "0.0.0.0")
    assert command[-1].endswith(".RequireSecret") and SECRET not in " ".join(command)


@pytest.mark.parametrize("secret", ["short", f"{SECRET}\n"])
def test_a_bad_secret_is_refused_and_not_shown(monkeypatch, secret):
    monkeypatch.setenv(VARIABLE, secret)
    with pytest.raises(InputError, match="16 or more") as error:
        send_secret_to("http://127.0.0.1")
    assert secret.strip() not in str(error.value)
