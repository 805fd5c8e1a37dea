import type { ConsoleContext } from '../context';
import { Brand, Document } from '../layout';
import { Form, Submit } from '../parts';

export const signInPage = (c: ConsoleContext): Response | Promise<Response> =>
  c.html(
    <Document c={c} title="Sign in">
      <main id="sign-in" class="door">
        <Brand />
        <section class="card">
          <header>
            <h1>Sign in</h1>
          </header>
          <Form to="sign-in">
            <div class="field wide">
              <label for="key">Admin key</label>
              <input id="key" name="key" type="password" autocomplete="current-password" required autofocus />
              <p class="note">
                It is <code>MERV_ADMIN_KEY</code>, or else the file <code>admin.key</code> in the data folder.
              </p>
            </div>
            <Submit>Sign in</Submit>
          </Form>
        </section>
      </main>
    </Document>,
  );
