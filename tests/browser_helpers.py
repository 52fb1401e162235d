"""Launch a system browser, and record what a page plays. The web benchmark also uses these."""

import os
import shutil

_EXECUTABLE_NAMES = {
    "chromium": ["chromium", "chromium-browser"],
    "firefox": ["firefox-esr", "firefox"],
}
BROWSER_NAME = os.environ.get("EARMARK_TEST_BROWSER", "chromium")
BROWSER_PATH = next(filter(None, map(shutil.which, _EXECUTABLE_NAMES[BROWSER_NAME])), None)

#: An init script that appends each scheduled audio buffer to `window.played`.
PLAYBACK_RECORDER = """
window.played = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when, offset) {
  const { currentTime, outputLatency, state } = this.context;
  const due = performance.now() + 1000 * Math.max(0, when - currentTime);
  played.push({ when, due, outputLatency, state, buffer: this.buffer, loop: this.loop });
  dispatchEvent(new Event("played"));
  return start.call(this, when, offset);
};
"""


def launch_browser(playwright, microphone_file=None):
    """Start the browser headless, with a fake microphone. Chromium's plays `microphone_file`."""
    if BROWSER_NAME == "firefox":
        return playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=BROWSER_PATH,
            firefox_user_prefs={
                "media.navigator.streams.fake": True,
                "media.navigator.permission.disabled": True,
                "media.navigator.audio.fake_frequency": 225,
            },
        )
    arguments = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    if microphone_file:
        arguments += [
            "--use-fake-ui-for-media-stream",
            "--use-fake-device-for-media-stream",
            f"--use-file-for-fake-audio-capture={microphone_file}",
        ]
    return playwright.chromium.launch(executable_path=BROWSER_PATH, args=arguments)
