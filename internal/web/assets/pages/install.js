// The form of an app's inputs, for a new instance or for one that exists.
import { begin, post, useAnswer } from '../lib/api.js';
import { capital, targetOf } from '../lib/format.js';
import { pathOf, routeOf, store } from '../lib/store.js';
import { html, useLayoutEffect, useRef, useState } from '../lib/view.js';
import { propose, showOperation } from '../parts/actions.js';
import { address, Answered, Empty, Failure, isWeb, Note, prose } from '../parts/common.js';
import { stateIcon } from '../parts/icon.js';
import { changeTable, privileges, stepsOf } from '../parts/plan.js';
import { emblem, instanceLink, instancesOf } from './catalog.js';

// No input can have these names, since a variable has no space.
const [NAME, TARGET] = [' name', ' target'];

function field({ name, label, required, help, code, fieldError }, control) {
  const id = `input-${name.trim()}${name.startsWith(' ') ? '-of-instance' : ''}`;
  const properties = { id, name: name.trim(), 'aria-invalid': Boolean(fieldError), 'aria-required': required, 'aria-describedby': `${id}-help ${id}-error` };
  return html`<div key=${name} class="field" data-field=${name.trim()}>
    <label for=${id}>${label}${required && html` <span class="quiet">required</span>`}${code && html`<code>${code}</code>`}</label>
    ${control(properties)}
    <p id="${id}-error" class="field-error bad" role="alert">${fieldError && [stateIcon('failed'), html`<span>${prose(capital(fieldError))}</span>`]}</p>
    ${help && html`<p id="${id}-help" class="quiet">${help}</p>`}
  </div>`;
}

function inputField(input, { value, kept, fieldError, change }) {
  const choices = input.choices ?? (input.type === 'boolean' ? ['true', 'false'] : null);
  const hidden = input.secret || kept;
  const placeholder = kept ? 'Unchanged' : input.generated ? 'Generated for you' : hidden && input.default ? 'The app’s default' : (input.default ?? '');
  const label = input.title || input.name;
  const required = input.required && !input.generated && !kept && !input.default;
  return field({ name: input.name, label, required, help: input.description, code: label !== input.name && input.name, fieldError }, (properties) => {
    const onInput = (event) => change(event.target.value);
    if (choices && !hidden) {
      return html`<select ...${properties} value=${value} onInput=${onInput}>
        ${(!input.default || !choices.includes(value)) && html`<option value=${choices.includes(value) ? '' : value}>${choices.includes(value) ? '' : value}</option>`}
        ${choices.map((choice) => html`<option>${choice}</option>`)}
      </select>`;
    }
    // A line of input would drop the line ends of an answer that has them.
    if (value.includes('\n')) return html`<textarea ...${properties} rows="4" value=${value} onInput=${onInput}></textarea>`;
    return html`<input ...${properties} type=${hidden ? 'password' : 'text'} inputmode=${{ integer: 'numeric', number: 'decimal' }[input.type]} autocomplete=${hidden ? 'new-password' : 'off'}
      spellcheck=${false} placeholder=${placeholder} value=${value} onInput=${onInput} />`;
  });
}

function freeName(base) {
  const taken = (name) => [...store.stacks.values()].some(({ stack }) => stack.name === name && (!stack.down || stack.app || stack.has_data)) || store.projects.some((project) => project.name === name);
  let name = base;
  for (let n = 2; taken(name); n++) name = `${base}-${n}`;
  return name;
}

/** `stack` is the instance that is being reconfigured, if there is one. Only the answers that were changed are sent. */
function Form({ app, stack }) {
  const form = useRef();
  const [typed, setTyped] = useState(() => new Map([[NAME, stack?.name ?? freeName(app.instance)], [TARGET, stack ? targetOf(stack) : 'local']]));
  const [{ sending, error, fieldErrors = [], sent }, setOutcome] = useState({});
  // The focus goes to the first error as that is drawn, unless the user has gone on meanwhile: their keys would follow it.
  useLayoutEffect(() => {
    if (sent?.typed === typed && [sent.focused, document.body].includes(document.activeElement)) form.current.querySelector('[aria-invalid=true]')?.focus();
  }, [error]);

  const present = (input) => (input.secret || app.secrets?.includes(input.name) ? '' : (app.answers?.[input.name] ?? (input.generated || input.default?.includes('$') ? '' : (input.default ?? ''))));
  const errorOf = (name) => fieldErrors.find((fieldError) => fieldError.input === name)?.message;
  const change = (name) => (value) => {
    setTyped((before) => new Map(before).set(name, value));
    setOutcome((before) => ({ ...before, fieldErrors: before.fieldErrors?.filter((fieldError) => fieldError.input !== name) }));
  };
  // An install under that name would take up answers and data that this form does not show.
  const existing = !stack && instancesOf(app).find((entry) => entry.stack.name === (typed.get(NAME) || app.instance) && targetOf(entry.stack) === typed.get(TARGET));
  const submit = async (event) => {
    event.preventDefault();
    if (existing) return form.current.elements.name.focus();
    const changed = app.inputs.filter((input) => typed.has(input.name) && typed.get(input.name) !== present(input));
    const request = { app: `${app.catalog}/${app.name}`, name: typed.get(NAME), target: typed.get(TARGET), answers: Object.fromEntries(changed.map((input) => [input.name, typed.get(input.name)])) };
    const focused = document.activeElement;
    setOutcome({ sending: true });
    try {
      const plan = await post('/installs/plan', request);
      if (!stack && !plan.consent && !plan.cluster && !plan.notices?.length && stepsOf(plan).every((step) => step.action === 'create')) return showOperation(await begin('/installs', { ...request, plan: plan.digest }));
      const verb = stack && !stack.down ? 'Reconfigure' : 'Install';
      const shown = (input, value) => (input.secret || app.secrets?.includes(input.name) ? '(hidden)' : value);
      const answers = changed.map((input) => ({ field: input.title || input.name, from: shown(input, present(input)), to: shown(input, typed.get(input.name)) }));
      propose({ title: `${verb} ${plan.stack}`, verb, stack, planPath: '/installs/plan', path: '/installs', request, plan, preface: stack && answers.length > 0 && changeTable(answers) });
      return setOutcome({});
    } catch (problem) {
      const aboutName = problem.type === 'tutti:name' && !stack;
      return setOutcome({ error: problem, sent: { typed, focused }, fieldErrors: aboutName ? [{ input: NAME, message: problem.message }] : problem.type === 'tutti:inputs' ? problem.errors : undefined });
    }
  };
  const unplaced = fieldErrors.filter((fieldError) => fieldError.input !== NAME && !app.inputs.some((input) => input.name === fieldError.input));
  const text = (name) => ({ value: typed.get(name), onInput: (event) => change(name)(event.target.value) });
  return html`<form class="card install" ref=${form} onSubmit=${submit} novalidate>
    ${!stack &&
    html`<div class="pair">
      ${field({ name: NAME, label: 'Instance name', fieldError: errorOf(NAME) }, (properties) => html`<input ...${properties} type="text" autocomplete="off" spellcheck=${false} placeholder=${app.instance} ...${text(NAME)} />`)}
      ${field({ name: TARGET, label: 'Target' }, (properties) => html`<select ...${properties} ...${text(TARGET)}>${app.targets.map((name) => html`<option>${name}</option>`)}</select>`)}
    </div>`}
    ${existing && !sending && html`<${Note}>${existing.stack.name} ${existing.stack.down ? 'has kept its answers and data' : 'is installed already'}. Choose another name, or go to <a href=${pathOf(existing.stack, 'settings')}>its settings</a>.<//>`}
    ${app.inputs.map((input) => inputField(input, { value: typed.get(input.name) ?? present(input), kept: app.secrets?.includes(input.name), fieldError: errorOf(input.name), change: change(input.name) }))}
    ${!app.inputs.length && html`<p class="quiet">This app asks nothing.</p>`}
    ${unplaced.map((fieldError) => html`<${Failure} error=${{ message: `${fieldError.input} ${fieldError.message}`.trim() }} />`)}
    ${error && error.type !== 'tutti:inputs' && !(error.type === 'tutti:name' && !stack) && html`<${Failure} error=${error} />`}
    <footer><button type="submit" class="primary" disabled=${sending}>${stack ? 'Review the plan…' : 'Install'}</button></footer>
  </form>`;
}

function offer(app) {
  const instances = instancesOf(app);
  return html`
    <header class="page-head app-head">
      ${emblem(app)}
      <div><h1>${app.title}</h1><p class="quiet"><a href="/catalog">Catalog</a> · ${app.catalog}/${app.name}</p></div>
    </header>
    <div class="split open form-page">
      <${Form} key="${app.catalog}/${app.name}" app=${app} />
      <aside class="about-app">
        ${app.description && html`<p>${app.description}</p>`}
        ${isWeb(app.documentation) && html`<p>${address(app.documentation, 'Documentation')}</p>`}
        ${app.services?.length > 0 && html`<h2>Services</h2><p>${app.services.map((name) => html`<span class="tag">${name}</span>`)}</p>`}
        ${app.privileges?.length > 0 && html`<h2>It will ask for consent</h2>${privileges(app.privileges)}`}
        ${instances.length > 0 && html`<h2>Installed as</h2><p>${instances.map(instanceLink)}</p>`}
      </aside>
    </div>
  `;
}

export function Install({ catalog, app }) {
  return html`<${Answered} answer=${useAnswer(`/catalog/${encodeURIComponent(catalog)}/${encodeURIComponent(app)}`)}>${offer}<//>`;
}

export function Settings({ entry: { stack } }) {
  const answer = useAnswer(stack.app && `${routeOf(stack.id)}/app`, {}, stack.revision);
  if (!stack.app) return html`<${Empty} title="It has no answers to change"><p>${stack.name} is not an instance of a catalog’s app. Edit its file, and run <code>tutti up</code>.</p><//>`;
  const page = (app) => html`
    ${app.kept && html`<${Note}>No catalog has this app any more, so ${stack.name} stays with its own copy.<//>`}
    <div class="split open form-page">
      <${Form} app=${app} stack=${stack} />
      <aside class="about-app">
        <h2>${app.title}</h2>
        ${app.description && html`<p>${app.description}</p>`}
        <p class="quiet">Nothing changes until you have seen the plan. It also brings in the catalog’s present version of the app.</p>
        ${app.secrets.length > 0 && html`<p class="quiet">Secrets never come to this page. <code>tutti catalog answers ${stack.name} --show-values</code> prints them.</p>`}
      </aside>
    </div>
  `;
  return html`<${Answered} answer=${answer}>${page}<//>`;
}
