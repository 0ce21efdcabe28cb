import "@fontsource/lato/400.css";
import "@fontsource/lato/400-italic.css";
import "@fontsource/lato/700.css";
import "@fontsource/lato/900.css";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { Message } from "slack-blocks-to-jsx";
import "slack-blocks-to-jsx/dist/style.css";
import "./page.css";

function Blocks({ payload, names }) {
  const text = { type: "section", text: { type: "mrkdwn", text: payload.text } };
  const blocks = payload.blocks?.length ? payload.blocks : payload.text ? [text] : [];
  return (
    <div id="slack_blocks_to_jsx" data-theme="light">
      <div className="slack_blocks_to_jsx styles_enabled">
        <Message withoutWrapper theme="light" blocks={blocks} data={names} />
      </div>
    </div>
  );
}

function Modal({ payload, names }) {
  return (
    <div className="backdrop">
      <div className="modal">
        <h1>{payload.title.text}</h1>
        <Blocks payload={payload} names={names} />
        <footer>
          <span>{payload.close?.text ?? "Close"}</span>
          {payload.submit && <span className="submit">{payload.submit.text}</span>}
        </footer>
      </div>
    </div>
  );
}

function Home({ payload, names }) {
  return (
    <div className="home">
      <nav><b>Home</b> Messages</nav>
      <Blocks payload={payload} names={names} />
    </div>
  );
}

function Post({ payload, names }) {
  const person = !payload.bot_id && names.users.find((user) => user.id === payload.user);
  const name = person ? person.name : "codabot";
  return (
    <div className={payload.thread_ts ? "post reply" : "post"}>
      <div className={person ? "avatar person" : "avatar"}>{name[0]}</div>
      <div className="said">
        <header>
          <b>{name}</b> {!person && <small>APP</small>} {payload.ephemeral && "Only visible to you"}
        </header>
        <Blocks payload={payload} names={names} />
        {payload.files?.map((file) => <div className="file" key={file.id}>{file.title}</div>)}
      </div>
    </div>
  );
}

window.draw = (payloads, names) => {
  const surfaces = payloads.map((payload, key) => {
    const Surface = { modal: Modal, home: Home }[payload.type] ?? Post;
    return <Surface key={key} payload={payload} names={names} />;
  });
  flushSync(() => createRoot(document.querySelector("main")).render(surfaces));
};
