"""A visitor with no browser, who speaks Streamlit's websocket protocol to our own server."""

import json
import time
from urllib.parse import urljoin

import requests
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.sync.client import connect

_PATIENCE_SECONDS = 120


class Tab:
    """`elements` is what a browser would have on screen, and `on_bytes` hears every message.

    `link` is the address that it comes by, which may hold the owner's key.
    """

    def __init__(self, address, on_bytes=lambda _: None, link=""):
        self.address = address
        self.elements = {}
        self._on_bytes = on_bytes
        self._page = self._page_hash = self._query = self._session = ""
        self._fragments = {}
        self._drawn = {}
        self._poll = self._wants_poll = None
        self._http = requests.Session()
        self._http.trust_env = False
        # A browser asks again if the server has just closed an idle connection; requests does not.
        self._http.headers["Connection"] = "close"
        # These hand out our cookie, and Streamlit's.
        self._http.get(link or address)
        self._http.get(f"{address}/_stcore/health")
        self._connection = connect(
            address.replace("http", "ws", 1) + "/_stcore/stream",
            additional_headers={"Cookie": "; ".join(map("=".join, self._http.cookies.items()))},
            open_timeout=_PATIENCE_SECONDS,
            max_size=None,
            proxy=None,
        )

    def __enter__(self):
        self._socket = self._connection.__enter__()
        return self

    def __exit__(self, *details):
        self._connection.__exit__(*details)
        self._http.close()

    def go(self, page):
        """`page` may have a query, as in "learn?lesson=depth"."""
        self._page, _, self._query = page.partition("?")
        self._page_hash = ""
        return self.run().settle()

    def run(self, *widgets, fragment=""):
        """Send the values of some widgets, and read the answer to its end."""
        message = BackMsg()
        state = message.rerun_script
        state.page_name, state.query_string, state.fragment_id = self._page, self._query, fragment
        state.page_script_hash = self._page_hash
        state.widget_states.widgets.extend(widgets)
        self._socket.send(message.SerializeToString())
        while True:
            reply = self._receive()
            ended = reply.HasField("script_finished")
            if ended and reply.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                return self

    def settle(self):
        """Ask again, as a browser does, for as long as a job shows its progress."""
        while self._poll:
            time.sleep(self._poll.interval)
            self.run(fragment=self._poll.fragment_id)
        return self

    def find(self, kind, key=""):
        """The elements of one kind, such as "button", that have this in their key."""
        found = (getattr(e, kind) for e in self.elements.values() if e.WhichOneof("type") == kind)
        return [element for element in found if not key or key in element.id]

    def click(self, key):
        (button,) = self.find("button", key)
        pressed = WidgetState(id=button.id, trigger_value=True)
        return self.run(pressed, fragment=self._fragments[button.id])

    def upload(self, name, content):
        """Send a model to Open, which must be on screen."""
        message = BackMsg()
        message.file_urls_request.session_id = self._session
        message.file_urls_request.file_names.append(name)
        self._socket.send(message.SerializeToString())
        while not (urls := self._receive().file_urls_response.file_urls):
            pass
        self._http.put(
            urljoin(self.address, urls[0].upload_url),
            files={"file": (name, content)},
            headers={"X-Xsrftoken": self._http.cookies["_streamlit_xsrf"]},
        ).raise_for_status()
        chosen = WidgetState(id=self.find("file_uploader", "model-files")[0].id)
        chosen.file_uploader_state_value.uploaded_file_info.add(
            name=name, size=len(content), file_id=urls[0].file_id, file_urls=urls[0]
        )
        self.run(chosen)
        while self._poll and not self.find("button", "open-another"):
            time.sleep(self._poll.interval)
            self.run(chosen, fragment=self._poll.fragment_id)
        return self

    @property
    def stepper(self):
        """What the stepper shows: `done`, `count` and the rest."""
        return json.loads(self.find("bidi_component", "-stepper")[0].json)

    def step_to(self, done):
        identity = self.find("bidi_component", "-stepper")[0].id
        move = WidgetState(
            id=f"$$STREAMLIT_INTERNAL_KEY_{identity}__events",
            json_trigger_value=json.dumps([{"event": "move", "value": done}]),
        )
        return self.run(move, fragment=self._fragments[identity])

    @property
    def errors(self):
        shown = [alert.body for alert in self.find("alert") if alert.format == alert.ERROR]
        return shown + [exception.message for exception in self.find("exception")]

    def _receive(self):
        packed = self._socket.recv(_PATIENCE_SECONDS)
        self._on_bytes(packed)
        reply = ForwardMsg.FromString(packed)
        if reply.HasField("new_session"):
            self._session = reply.new_session.initialize.session_id or self._session
            self._drawn, self._wants_poll = {}, None
        elif reply.HasField("script_finished"):
            if reply.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:
                self.elements, self._poll = {}, self._wants_poll
            self.elements.update(self._drawn)
        elif reply.HasField("navigation"):
            self._page_hash = reply.navigation.page_script_hash
        elif reply.HasField("auto_rerun"):
            self._wants_poll = reply.auto_rerun
        elif reply.delta.HasField("new_element"):
            element = reply.delta.new_element
            self._drawn[tuple(reply.metadata.delta_path)] = element
            identity = getattr(getattr(element, element.WhichOneof("type")), "id", "")
            self._fragments[identity] = reply.delta.fragment_id
        return reply
